"""Scripts that run in a framework's own Python, which may be an old one and need not have onnxport.

Each `run_<format>.py` has a `Runner`, made from a description of the model and from the tensors to
feed and to fetch. Its `run` takes the inputs of consecutive calls and gives the fetched values of
each, with None for a tensor that the framework cannot show.
"""
