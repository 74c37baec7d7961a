# For snug serve --config FILE. The systemd unit reads /etc/snug/snug.yaml.
# Each key is a flag of snug serve. Try a change with: snug plan --config FILE
version: 1

host: 127.0.0.1
port: 8000
memory: 4GiB

models:
  - model: Qwen/Qwen3-0.6B
    max-model-len: 8K
