"""Converts a model for one rival engine: `convert.py FORM MODEL OUT`, as `compare.py` runs it."""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def main(form: str, model: str, out: str) -> None:
    if form.endswith(".gguf"):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        from kb_distill.export.gguf_file import write_gguf

        network = AutoModelForCausalLM.from_pretrained(model)
        write_gguf(network, AutoTokenizer.from_pretrained(model), Path(out), bits=int(form[1]))
    elif form == "openvino":
        options = ["--task", "text-generation-with-past", "--weight-format", "int8"]
        run("optimum.commands.optimum_cli", "export", "openvino", "-m", model, *options, out)
    elif form == "onnx":
        # Level 4 multiplies in int8; the pruned head gives logits for a prompt's last token only.
        options = ["accuracy_level=4", "block_size=128", "prune_lm_head=true", "hf_token=false"]
        with TemporaryDirectory() as scratch:
            paths = ["-i", model, "-o", out, "-c", scratch]
            builder = "onnxruntime_genai.models.builder"
            run(builder, *paths, "-p", "int8", "-e", "cpu", "--extra_options", *options)
    else:
        options = ["--quantization", "int8", "--low_cpu_mem_usage"]
        run("ctranslate2.converters.transformers", "--model", model, "--output_dir", out, *options)


def run(module: str, *arguments: str) -> None:
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
