"""Each standard opset as a namespace of operators: `from onnxport.opsets import opset18 as op`."""

from onnxport.scripting.pinning import Opset

opset1 = Opset("", 1)
opset2 = Opset("", 2)
opset3 = Opset("", 3)
opset4 = Opset("", 4)
opset5 = Opset("", 5)
opset6 = Opset("", 6)
opset7 = Opset("", 7)
opset8 = Opset("", 8)
opset9 = Opset("", 9)
opset10 = Opset("", 10)
opset11 = Opset("", 11)
opset12 = Opset("", 12)
opset13 = Opset("", 13)
opset14 = Opset("", 14)
opset15 = Opset("", 15)
opset16 = Opset("", 16)
opset17 = Opset("", 17)
opset18 = Opset("", 18)
opset19 = Opset("", 19)
opset20 = Opset("", 20)
opset21 = Opset("", 21)
opset22 = Opset("", 22)
opset23 = Opset("", 23)
opset24 = Opset("", 24)
opset25 = Opset("", 25)
opset26 = Opset("", 26)
opset27 = Opset("", 27)
opset28 = Opset("", 28)
opset29 = Opset("", 29)

__all__ = ["Opset"]
__all__ += [f"opset{version}" for version in range(1, 30)]
