from plantbench.cli import main

main()
