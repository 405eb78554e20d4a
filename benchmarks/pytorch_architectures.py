"""Export small models of many architectures, with random weights and free sizes, for compare_pytorch.py.

    python benchmarks/pytorch_architectures.py FOLDER [NAME...]   # beside transformers, timm and torchvision

Each is saved as it is exported and after `run_decompositions()`, with PyTorch's answers for other sizes
than those that it was traced with. A model that is in the folder already is left alone.
"""

import shutil
import sys
import warnings
from functools import partial
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from pytorch_programs import FREE, Program, save
from torch import nn

# Each setting that a configuration has is made this small.
SMALL = {
    "hidden_size d_model n_embd dim embedding_size projection_dim head_hidden_size": 32,
    "intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff hidden_dim moe_intermediate_size": 48,
    "shared_expert_intermediate_size intermediate_size_mlp attention_hidden_size": 32,
    "num_hidden_layers num_layers num_decoder_layers encoder_layers decoder_layers n_layer n_layers": 1,
    "num_attention_heads encoder_attention_heads decoder_attention_heads num_heads n_head n_heads": 4,
    "num_key_value_heads num_experts_per_tok": 2,
    "num_local_experts num_experts n_routed_experts rotary_dim": 4,
    "head_dim d_kv state_size": 8,
    "vocab_size": 128,
    "pad_token_id": 0,
}


def configured(kind, auto="AutoModel", **settings):
    usual = transformers.AutoConfig.for_model(kind).to_dict()
    small = {name: size for names, size in SMALL.items() for name in names.split() if name in usual}
    return getattr(transformers, auto).from_config(
        transformers.AutoConfig.for_model(kind, **small | settings)
    )


def tokens(n, growth=3):
    mask = torch.ones(n, 5 + growth * n, dtype=torch.int64)
    mask[-1, -2:] = 0
    return {"input_ids": torch.randint(3, 100, mask.shape), "attention_mask": mask}


def two_texts(n):
    return tokens(n) | {"decoder_input_ids": torch.randint(3, 100, (n, 2 + n))}


def sound(n):
    return {"input_values": torch.randn(n, 800 + 400 * n)}


def pixels(n):
    return {"pixel_values": torch.randn(n, 3, 64, 64)}


def transformer(kind, inputs=tokens, auto="AutoModel", **settings):
    model, names = configured(kind, auto, **settings), list(inputs(2))
    model.config.use_cache = False

    def call(*tensors):
        return model(**dict(zip(names, tensors, strict=True)))[0]

    return Program(call, model), lambda n: list(inputs(n).values())


def with_cache(kind, **settings):
    """A decoder that takes the keys and values of earlier tokens, and gives them back with its own."""
    model = configured(kind, "AutoModelForCausalLM", **settings)

    def call(ids, mask, keys, values):
        cache = transformers.DynamicCache(config=model.config)
        cache.update(keys, values, 0)
        logits = model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
        return logits, cache.layers[0].keys, cache.layers[0].values

    def inputs(n):
        ids, mask = tokens(n).values()
        return [ids[:, :n].clone(), mask, *(torch.randn(n, 2, 5 + 2 * n, 8) for _ in range(2))]

    return Program(call, model), inputs


def of_images(make, size=64):
    model = make()
    return Program(model, model), lambda n: [torch.randn(n, 3, size, size)]


def from_timm(name, size=64, **settings):
    return of_images(partial(timm.create_model, name, num_classes=5, **settings), size)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8))
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.InstanceNorm2d(8))
        self.attention, self.up = nn.MultiheadAttention(8, 2), nn.ConvTranspose2d(8, 8, 2, 2)

    def forward(self, x):
        skip = nn.functional.silu(self.down(x))
        small = self.middle(skip)
        pixels = small.flatten(2).permute(2, 0, 1)
        small += self.attention(pixels, pixels, pixels, need_weights=False)[0].permute(1, 2, 0).view_as(small)
        return torch.cat([skip, self.up(small), nn.functional.interpolate(small, x.shape[2:])], 1)


def detection_head():
    """Anchors, decoding, a threshold, suppression and RoiAlign, for one image."""
    detection = torchvision.models.detection
    head, anchors = detection.rpn.RPNHead(3, 3), detection.rpn.AnchorGenerator(((16,),))

    def detect(image):
        images, features = detection.image_list.ImageList(image, [(64, 64)]), [image[..., ::8, ::8]]
        scores, deltas = detection.rpn.concat_box_prediction_layers(*head(features))
        boxes = detection._utils.BoxCoder((1, 1, 1, 1)).decode(deltas, anchors(images, features))[:, 0]
        is_likely = scores[:, 0] > 0
        boxes = torchvision.ops.clip_boxes_to_image(boxes[is_likely], (64, 64))
        boxes = boxes[torchvision.ops.nms(boxes, scores[is_likely, 0], 0.5)]
        return boxes, torchvision.ops.roi_align(image, [boxes], 2)

    return Program(detect, head), lambda n: [torch.randn(1, 3, 64, 64)]


ONE_EACH = {"depths": (1, 1, 1, 1)}
WAVES = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 16}
LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
HYBRID = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
MODELS = {
    **{kind: partial(with_cache, kind) for kind in ["llama", "qwen3", "mixtral"]},
    **{
        kind: partial(transformer, kind)
        for kind in """qwen2_moe gpt_oss gemma3_text bloom falcon gptj opt deberta-v2 modernbert mpnet
        xlnet fnet convbert phi3 lfm2 llama4_text roformer""".split()
    },
    "deepseek_v3": partial(
        transformer,
        "deepseek_v3",
        first_k_dense_replace=0,
        n_group=2,
        topk_group=1,
        num_key_value_heads=4,
        **LATENT,
    ),
    "mamba": partial(transformer, "mamba", partial(tokens, growth=0)),
    "mamba2": partial(transformer, "mamba2", num_heads=8, n_groups=1, chunk_size=4),
    "bert-eager": partial(transformer, "bert", attn_implementation="eager"),
    **{kind: partial(transformer, kind, two_texts) for kind in ["bart", "longt5", "switch_transformers"]},
    **{
        kind: partial(transformer, kind, sound, **WAVES)
        for kind in ["wav2vec2", "wavlm", "wav2vec2-conformer"]
    },
    **{
        kind: partial(transformer, kind, pixels, image_size=64)
        for kind in ["dinov2", "beit", "siglip_vision_model"]
    },
    "segformer": partial(
        transformer,
        "segformer",
        pixels,
        "AutoModelForSemanticSegmentation",
        num_attention_heads=[1, 2, 5, 8],
        **ONE_EACH,
    ),
    "swin": partial(
        from_timm,
        "swin_tiny_patch4_window7_224",
        img_size=64,
        embed_dim=12,
        depths=(2, 1, 1, 1),
        window_size=4,
    ),
    "swinv2": partial(
        from_timm, "swinv2_tiny_window8_256", img_size=64, embed_dim=12, depths=(2, 1, 1, 1), window_size=4
    ),
    "convnextv2": partial(from_timm, "convnextv2_atto", **ONE_EACH),
    "eva02": partial(from_timm, "eva02_tiny_patch14_224", 56, img_size=56, depth=1),
    "xcit": partial(from_timm, "xcit_nano_12_p16_224", depth=1),
    "nfnet": partial(from_timm, "test_nfnet"),
    "efficientnet": partial(from_timm, "test_efficientnet_evos", pad_type="same"),
    "halonet": partial(from_timm, "eca_halonext26ts", 256),
    "unet": partial(of_images, UNet),
    "fpn-head": detection_head,
    "lraspp": partial(
        of_images, partial(torchvision.models.segmentation.lraspp_mobilenet_v3_large, weights_backbone=None)
    ),
}


def export(stem, make):
    program, inputs = make()
    example = inputs(2)
    shapes = (tuple(dict.fromkeys(range(x.ndim), FREE) for x in example),)
    if example[0].ndim == 4:
        shapes = (({0: FREE},),)
    exported = save(stem, program.eval(), example, inputs(3), shapes)
    torch.export.save(exported.run_decompositions(), f"{stem}-decomposed.pt2")
    shutil.copy(f"{stem}.npz", f"{stem}-decomposed.npz")


def main(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or MODELS:
        torch.manual_seed(0)
        try:
            if not Path(folder, f"{name}.npz").exists():
                export(Path(folder, name), MODELS[name])
        except Exception as error:
            print(name, "does not export:", repr(error)[:400], flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
