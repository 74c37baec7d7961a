"""Real models' tensor headers on a mock Hub, and `snug explain` pointed at it."""

import json
import subprocess
import sys

from harness import shared, snug

GIB = 1 << 30


class Shard(bytes):
    """A safetensors file of which only the header is held. The rest reads as zeros."""

    def __new__(cls, path):
        with path.open("rb") as file:
            length = file.read(8)
            shard = super().__new__(cls, length + file.read(int.from_bytes(length, "little")))
        shard.size = path.stat().st_size
        return shard

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        return super().__getitem__(span).ljust(span.stop - span.start, b"\0")


class Explainer:
    def __init__(self, hub, scratch):
        self.hub = hub
        self.scratch = scratch
        self.env = hub.env | {"HOME": str(scratch)}

    def publish(self, name, checkpoint=None):
        """From the shared model that has the last part of its name, unless another is given."""
        if name in self.hub.repos:
            return name

        source = shared(f"models/{checkpoint or name.split('/')[1]}")
        folder = self.scratch / "models" / source.name
        maker = [sys.executable, shared("tools/make_checkpoint.py"), source, folder]
        subprocess.run(maker, check=True, capture_output=True)

        self.hub.publish(
            name,
            {
                path.name: Shard(path) if path.suffix == ".safetensors" else path.read_bytes()
                for path in folder.iterdir()
            },
        )
        return name

    def run(self, *args, **options):
        return snug("explain", *args, env=self.env, **options)

    def text(self, *args, **options):
        """With its lines joined again."""
        return " ".join(self.run(*args, **options).stdout.replace("\\\n", "").split())

    def explain(self, *args, **options):
        ran = self.run("--json", *args, **options)
        assert ran.stdout, ran.stderr

        result = json.loads(ran.stdout)
        fails = any(service["verdict"] == "fails" for service in result["services"])
        assert ran.returncode == (3 if fails else 0)
        return result

    def service(self, *args, **options):
        [service] = self.explain(*args, **options)["services"]
        return service


def outcome(service):
    return service["verdict"], service["stage"]


def value_of(flag, words):
    return float(words[words.index(flag) + 1])
