"""onnxruntime-web, with its WebAssembly provider."""

from collections.abc import Sequence

from onnxport.runtimes.onnxruntime import OtherOnnxRuntime


class OnnxRuntimeWeb(OtherOnnxRuntime):
    name, version = "onnxruntime-web", "1.31"
    highest_opset = 23
    feeds_defaults = False

    @property
    def command(self) -> Sequence[str]:
        # Its optimising compiler would cost seconds at each start.
        return ["node", "--liftoff-only", str(self.folder / "runner.cjs")]

    @property
    def remedy(self) -> str:
        return "run `npm install onnxruntime-web` in this folder"
