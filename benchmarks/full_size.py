"""Random checkpoints at the shapes of the real models, and a command's time and peak memory."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

import numpy as np
import psutil
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, processors

from lrhnb.inputs.corpus import Corpus
from tests.tiny import tiny_tokenizer

#: Each model's configuration, the length of its tokenizer, and whether that adds a BOS.
SHAPES = {
    "meta-llama/Llama-2-7b-hf": (
        {
            "model_type": "llama",
            "vocab_size": 32000,
            "hidden_size": 4096,
            "intermediate_size": 11008,
            "num_hidden_layers": 32,
            "num_attention_heads": 32,
            "max_position_embeddings": 4096,
        },
        32000,
        True,
    ),
    "Qwen/Qwen2.5-32B-Instruct": (
        {
            "model_type": "qwen2",
            "vocab_size": 152064,
            "hidden_size": 5120,
            "intermediate_size": 27648,
            "num_hidden_layers": 64,
            "num_attention_heads": 40,
            "num_key_value_heads": 8,
        },
        151665,
        False,
    ),
    "google/gemma-2-27b-it": (
        {
            "model_type": "gemma2",
            "vocab_size": 256000,
            "hidden_size": 4608,
            "intermediate_size": 36864,
            "num_hidden_layers": 46,
            "num_attention_heads": 32,
            "num_key_value_heads": 16,
            "head_dim": 128,
            "query_pre_attn_scalar": 144,
        },
        256000,
        True,
    ),
}


def speeches(count):
    return list(islice(Corpus.open().documents(), count))


def write_checkpoint(folder, name, texts, blocks=None):
    """Sharded bf16 weights at the shape of `name`, and a tokenizer that knows `texts`' words."""
    settings, tokens, adds_bos = SHAPES[name]
    settings = settings | {"bos_token_id": 0, "eos_token_id": 0, "dtype": "bfloat16"}
    settings |= {"num_hidden_layers": blocks} if blocks else {}
    config = transformers.AutoConfig.for_model(**settings)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    config.architectures = [type(model).__name__]
    config.save_pretrained(folder)
    _tokenizer(texts, tokens, adds_bos).save_pretrained(folder)

    # Each row is its own window on one pool of normal draws, which is as fast as copying.
    rng, index = np.random.default_rng(len(name)), {}
    pool = torch.from_numpy(0.02 * rng.standard_normal(1 << 24, np.float32)).bfloat16()

    def random(weight):
        if weight.ndim == 1:
            return torch.full(weight.shape, 0.5, dtype=torch.bfloat16)
        windows = pool.unfold(0, weight.shape[1], 1)
        return windows[rng.choice(len(windows), len(weight), replace=False)]

    shards = groupby(model.named_parameters(), lambda item: item[0].split(".")[:3])
    for number, (_, weights) in enumerate(shards):
        tensors, filename = {key: random(w) for key, w in weights}, f"model-{number}.safetensors"
        save_file(tensors, folder / filename, {"format": "pt"})
        index |= dict.fromkeys(tensors, filename)
    contents = {"metadata": {}, "weight_map": index}
    (folder / "model.safetensors.index.json").write_text(json.dumps(contents))


def _tokenizer(texts, tokens, adds_bos):
    layout = json.loads(tiny_tokenizer(texts, size=tokens).backend_tokenizer.to_str())
    vocabulary = layout["model"]["vocab"]
    vocabulary |= {f"Ġunused{number}": number for number in range(len(vocabulary), tokens)}
    tokenizer = Tokenizer.from_str(json.dumps(layout))
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<end> $A", None, [("<end>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<end>", eos_token="<end>"
    )


@dataclass(frozen=True)
class Measured:
    seconds: dict[str, float]  #: for each chapter
    peaks: dict[str, float]  #: GB resident in the command and its kernel, mapped weights included
    estimate: float  #: GB, as the run predicted it

    def __str__(self):
        return ", ".join(
            f"{name} {seconds:.0f} s and {self.peaks.get(name, 0):.1f} GB"
            for name, seconds in self.seconds.items()
        )


def lrhnb(folder, environment, *arguments):
    """Run the command in `folder`, which must succeed, and measure each of its stages."""
    line = [sys.executable, "-m", "lrhnb", *map(str, arguments)]
    environment = os.environ | {"LRHNB_CACHE": str(folder / "cache")} | environment
    process = psutil.Popen(
        line,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    starts, peaks, output = [("checks", time.perf_counter())], {}, []

    def read():
        for text in process.stdout:
            output.append(text)
            if stage := re.search(r"\[\d+/\d+\] (\w+)|Building the (site)", text):
                starts.append((stage[1] or stage[2], time.perf_counter()))

    reader = threading.Thread(target=read)
    reader.start()
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            # A child that has forked and not yet begun its own program shares its parent's pages.
            kernels = [each for each in process.children() if each.cmdline() != line]
            resident = sum(each.memory_info().rss for each in (process, *kernels)) / 1e9
            peaks[starts[-1][0]] = max(resident, peaks.get(starts[-1][0], 0))
        time.sleep(0.2)
    reader.join()
    if process.returncode:
        sys.exit("".join(text for text in output if text.strip() and "%|" not in text))
    starts.append(("end", time.perf_counter()))
    estimate = re.search(r"^Memory +([\d.]+) GB", "".join(output), re.MULTILINE)
    seconds = {name: end - start for (name, start), (_, end) in pairwise(starts)}
    return Measured(seconds, peaks, float(estimate[1]) if estimate else 0)
