# Stored as it was written for version 1. Later versions must go on reading it.
version: 1
memory: 2GiB
max-model-len: 512
max_num_seqs: 4
api-key: for-the-server

models:
  - model: chat
    served-model-name: Großes Modell
    max-model-len: 1K
    max-total-tokens: 4096
    kv-cache-dtype: fp8
    api-key: "for: the first"
  - model: chat
    served-model-name: small
    no-enable-prefix-caching: true
    enforce-eager: true
  - other
