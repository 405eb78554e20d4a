"""`verify`"""

from dataclasses import replace
from pathlib import Path

from onnxport.api.calls import VerifyCall
from onnxport.base.options import takes
from onnxport.conversion.reading import job_for, read
from onnxport.graph.mapping import letting_go
from onnxport.verification.check import check_conversion, check_record
from onnxport.verification.results import Verification


@takes(VerifyCall)
@letting_go()
def verify(call: VerifyCall) -> Verification:
    """Compare the ONNX file `model` with its source. The result is true only if every output matched.

    The keywords are the flags of `onnxport verify`; of those that `convert` has too, give what it was given.
    With `expect`, the source may be None. Raises `ConversionError` if nothing could be compared.
    """
    # Whether the source converts exactly is what is about to be measured.
    with job_for(replace(call, strict=False)) as job:
        path = Path(call.model)
        job.paths.will_read([path], "the model to verify")
        if call.source is None:
            return check_record(path, call)
        return check_conversion(read(job, call.source), path, call)
