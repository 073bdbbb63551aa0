# The protocol as published: LLaMA-2 7B on the respondent's own concepts. Grids and thresholds
# are the defaults. The model is gated: request access on its page, then run `hf auth login`.
model: meta-llama/Llama-2-7b-hf
concepts: respondent
corpus:
  - hf://datasets/wikimedia/wikipedia@b04c8d1ceb2f5cd4588862100d08de323dccfbaa/20231101.en/train-00000-of-00041.parquet
  - hf://datasets/wikimedia/wikipedia@b04c8d1ceb2f5cd4588862100d08de323dccfbaa/20231101.fr/train-00000-of-00017.parquet
  - hf://datasets/wikimedia/wikipedia@b04c8d1ceb2f5cd4588862100d08de323dccfbaa/20231101.de/train-00000-of-00020.parquet
  - hf://datasets/wikimedia/wikipedia@b04c8d1ceb2f5cd4588862100d08de323dccfbaa/20231101.es/train-00000-of-00013.parquet
seed: 42
