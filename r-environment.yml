# The paper's R libraries, for `make r`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-base=4.5  # pspearman has no build for 4.6 yet
  - r-e1071
  - r-pspearman
