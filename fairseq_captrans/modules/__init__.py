"""The networks, in plain PyTorch. Equation numbers are those of Wu et al. (2022).

Shapes are written with one legend throughout the package:

    B  photos or sentences in a batch      K  hypotheses for each of them
    R  regions of a photo                  D  width of a region's features
    S  source length (regions or words)    T  target length
    H  width of a network                  V  size of a vocabulary
"""
