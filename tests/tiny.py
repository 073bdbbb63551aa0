"""Small random models of many families, and a tokenizer that needs no download."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

VOCABULARY = 320
WIDTH = 32
BLOCKS = 4
WINDOW = 128
#: Shorter than most test contexts, so that sliding attention really drops tokens.
SLIDING = 6

_SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "num_hidden_layers": BLOCKS,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
_ATTENTION = {**_SHAPE, "num_attention_heads": 4, "max_position_embeddings": WINDOW}
_DENSE = {**_ATTENTION, "intermediate_size": 48}
_LLAMA = {**_DENSE, "num_key_value_heads": 2}
_GEMMA = {
    **_LLAMA,
    "head_dim": 8,
    "sliding_window": SLIDING,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}
_GEMMA4 = {
    **_GEMMA,
    "global_head_dim": 16,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 4,
    "num_kv_shared_layers": 2,
    "final_logit_softcapping": 5.0,
}
# As deep as the text model, so that depth alone does not identify the blocks.
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": 2,
    "patch_size": 4,
}

#: Each family's model type and configuration.
FAMILIES = {
    "llama": ("llama", _LLAMA),
    "mistral": ("mistral", {**_LLAMA, "sliding_window": SLIDING}),
    "qwen2": ("qwen2", _LLAMA),
    "qwen3": ("qwen3", {**_LLAMA, "head_dim": 8}),
    "gemma2": ("gemma2", {**_GEMMA, "final_logit_softcapping": 5.0}),
    "gemma3": ("gemma3_text", _GEMMA),
    "gemma3_multimodal": (
        "gemma3",
        {
            "text_config": _GEMMA,
            "vision_config": {**_VISION, "image_size": 8},
            "mm_tokens_per_image": 4,
        },
    ),
    "gemma4": ("gemma4_text", _GEMMA4),
    "gemma4_multimodal": (
        "gemma4",
        {
            "text_config": _GEMMA4,
            "vision_config": {
                **_VISION,
                "num_key_value_heads": 2,
                "head_dim": 8,
                "position_embedding_size": 16,
            },
        },
    ),
    "phi": ("phi", _DENSE),
    "gpt2": ("gpt2", _ATTENTION),
    "gpt_neox": ("gpt_neox", _DENSE),
    "gpt_neo": (
        "gpt_neo",
        {
            **_SHAPE,
            "num_layers": BLOCKS,
            "num_heads": 4,
            "max_position_embeddings": WINDOW,
            "attention_types": [[["global", "local"], 2]],
            "window_size": SLIDING,
        },
    ),
    "opt": ("opt", {**_ATTENTION, "ffn_dim": 48, "word_embed_proj_dim": WIDTH}),
    "bloom": ("bloom", {**_SHAPE, "n_head": 4}),
    "mixtral": ("mixtral", {**_LLAMA, "num_local_experts": 4, "num_experts_per_tok": 2}),
    "mamba": ("mamba", {**_SHAPE, "state_size": 4}),
    "cohere": ("cohere", {**_LLAMA, "logit_scale": 0.25}),
    "granite": ("granite", {**_LLAMA, "logits_scaling": 3.0}),
    "mpt": ("mpt", {**_SHAPE, "n_heads": 4, "max_seq_len": WINDOW}),
    "lfm2": ("lfm2", {**_LLAMA, "layer_types": ["conv", "full_attention"] * 2}),
}


def tiny_model(family="llama", seed=0, **overrides):
    """A float32 model in eval mode, whose every weight, bias and gain matters to its output."""
    model_type, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(model_type, **{**settings, **overrides})
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(config)
        # As initialised, gains are 1, biases 0 and attention nearly uniform, which hides mistakes.
        for parameter in model.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    return model.eval().requires_grad_(False)


def tiny_tokenizer(texts=("the king and the queen walk and the cats walked",), size=VOCABULARY):
    """A byte-level BPE of at most `size` tokens, trained on `texts`. Like GPT-2's, it adds no BOS.

    It encodes any text. With room enough, each word of `texts` is one token after a space.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([f" {text}" for text in texts], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<end>", eos_token="<end>"
    )


def tiny_contexts(lengths=(3, 11, 1, 8, 11), seed=0):
    """Random token ids, one list for each length."""
    generator = torch.Generator().manual_seed(seed)
    return [torch.randint(1, VOCABULARY, (n,), generator=generator).tolist() for n in lengths]


def leftovers(model):
    """The names of modules that still carry a hook or a replaced forward."""
    return [
        name
        for name, module in model.named_modules()
        if module._forward_pre_hooks or module._forward_hooks or "forward" in vars(module)
    ]
