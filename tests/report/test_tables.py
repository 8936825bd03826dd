import csv

import pandas as pd

from plantbench.core.blocks import Table
from plantbench.core.words import points
from plantbench.report.tables import latex, write_csv


def test_formulas_are_disarmed_and_numbers_are_not(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "+A1", "-1.5 (-3.5 to 0.5)", "-3", "NA"]
    assert points(-0.015, 0.02) in cells
    write_csv(pd.DataFrame({"text": cells}), tmp_path / "table.csv")
    written = [row[0] for row in csv.reader((tmp_path / "table.csv").read_text().splitlines())][1:]
    assert written == ["'" + cell for cell in cells[:4]] + cells[4:]


def test_names_stay_text_in_latex():
    line = latex(Table(["a", "b"], [["[1] \\input{x}", "5% & $_#^~\n<"]])).splitlines()[4]
    assert line == (
        r"{[}1{]} \textbackslash{}input\{x\} & 5\% \& "
        r"\$\_\#\textasciicircum{}\textasciitilde{} \textless{} \\"
    )
