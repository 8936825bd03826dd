# The paper's R libraries, for `make r`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-base=4.5
  - r-e1071
  - r-pspearman
