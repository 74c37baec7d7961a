"""An embedding model, against stored transformers outputs and through the official client."""

import numpy as np
import pytest
import tiny_models
from api_support import official_client
from harness import Server
from test_models import reference


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tiny_models.write_embedder(tmp_path_factory.mktemp("embedder"))) as running:
        yield running


def embed(server, inputs, **settings):
    """The client's own validation knows only floats, though it asks for base64 by default."""
    client = official_client(server)
    client._strict_response_validation = settings.get("encoding_format") == "float"
    answer = client.embeddings.create(model="any", input=inputs, **settings)
    assert [item.index for item in answer.data] == list(range(len(answer.data)))
    return np.array([item.embedding for item in answer.data], dtype=np.float32)


def test_embeddings_match_transformers(server):
    case = reference("embedder")
    vectors = embed(server, case["prompts"])

    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert (vectors * case["embeddings"]).sum(axis=1).min() > 0.9999


def test_a_vector_is_the_same_in_any_batch_and_encoding(server):
    texts = [f"text number {number} " * (number % 7 + 1) for number in range(70)]
    together = embed(server, texts)

    assert np.array_equal(embed(server, texts, encoding_format="float"), together)
    assert all(np.array_equal(embed(server, texts[i])[0], together[i]) for i in (0, 34, 69))


def test_a_batch_may_be_as_large_as_openais(server):
    assert embed(server, [[1]] * 2048, dimensions=8).shape == (2048, 8)


def test_fewer_dimensions_are_the_leading_ones_at_unit_length(server):
    leading = embed(server, "Hi")[0, :50]
    assert np.allclose(embed(server, "Hi", dimensions=50)[0], leading / np.linalg.norm(leading))


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/v1/completions", {"prompt": "Hi"}, "use /v1/embeddings"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}, "embeddings"),
        ("/v1/embeddings", {}, "'input' must be"),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "2048 at most"),
        ("/v1/embeddings", {"input": []}, "empty"),
        ("/v1/embeddings", {"input": "Hi", "dimensions": 801}, "1 to 800"),
        ("/v1/embeddings", {"input": "Hi", "encoding_format": "hex"}, "base64"),
        ("/v1/embeddings", {"input": "x" * 3000}, "too long"),
    ],
)
def test_bad_requests_name_their_cause(server, path, body, message):
    response = server.http.post(path, json=body)
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]


def test_a_language_model_gives_no_embeddings(tiny):
    with Server(tiny()) as server:
        response = server.http.post("/v1/embeddings", json={"input": "Hi"})
    assert response.status_code == 400
    assert "gives no embeddings" in response.text
