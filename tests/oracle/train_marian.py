"""Has transformers make, train and save a Marian model. None of the package's code takes part."""

import json
import random

import torch
import transformers


def train_marian(folder, pairs, steps, **changes):
    """`folder` holds the tokenizer's files, and gets the model's."""
    transformers.set_seed(0)
    tokenizer = transformers.MarianTokenizer.from_pretrained(folder)
    size = len(json.loads((folder / "vocab.json").read_text("utf-8")))
    settings = {"vocab_size": size, "d_model": 64, "encoder_layers": 3, "decoder_layers": 2}
    settings |= {"activation_function": "swish", "scale_embedding": True, "dropout": 0.1}
    settings |= {"pad_token_id": size - 1, "decoder_start_token_id": size - 1, "eos_token_id": 0}
    for stack in ("encoder", "decoder"):
        settings |= {f"{stack}_attention_heads": 4, f"{stack}_ffn_dim": 128}
    settings |= {"max_position_embeddings": 512, "init_std": 0.06}
    model = transformers.MarianMTModel(transformers.MarianConfig(**settings | changes))
    model.final_logits_bias.normal_(std=0.3)  # transformers does not train it.

    optimizer = torch.optim.Adam(model.parameters(), 3e-3, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 50, 1.05 - step / max(steps, 1))
    )
    pairs, rng = sorted(pairs, key=lambda pair: len(pair[1])), random.Random(0)
    model.train()
    for _ in range(steps):
        start = rng.randrange(len(pairs))
        sources, targets = map(list, zip(*pairs[start : start + 24], strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    # As published models search. Left alone, transformers is greedy and stops after 20 pieces.
    model.generation_config.update(num_beams=4, max_length=512, bad_words_ids=[[size - 1]])
    model.save_pretrained(folder)
    return model.eval()
