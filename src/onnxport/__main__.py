from onnxport.cli import main

main(prog_name="onnxport")
