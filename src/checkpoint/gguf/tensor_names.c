/* Gives GGUF's tensors transformers' names, and cuts up those that hold several of its own. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/gguf/architecture.h"
#include "checkpoint/gguf/views.h"

/* Every expert becomes three, or six with biases. */
#define TENSORS_MAX (1U << 19)

#define NAME_BYTES 256
#define PARTS_MAX 3

/* What follows "blk.N." in GGUF, and "layers.N." in transformers. A rule for a module keeps the
 * ".weight" or ".bias". The first rule that fits counts. */
typedef struct Rule {
    const char *stored;
    const char *names[PARTS_MAX]; /* More than one where it stacks their rows. */
    const char *model_type;       /* NULL for any. */
    bool is_per_expert;
} Rule;

static const Rule rules[] = {
    {"attn_norm", .names = {"input_layernorm"}},
    {"ffn_norm", .names = {"post_attention_layernorm"}},
    {"post_attention_norm", .names = {"post_attention_layernorm"}},

    {"attn_q", .names = {"self_attn.q_proj"}},
    {"attn_k", .names = {"self_attn.k_proj"}},
    {"attn_v", .names = {"self_attn.v_proj"}},
    {"attn_qkv", .names = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
    {"attn_output", .names = {"self_attn.o_proj"}},
    {"attn_q_norm", .names = {"self_attn.q_norm"}},
    {"attn_k_norm", .names = {"self_attn.k_norm"}},
    {"attn_sinks.weight", .names = {"self_attn.sinks"}},

    {"attn_q_a", .names = {"self_attn.q_a_proj"}},
    {"attn_q_a_norm", .names = {"self_attn.q_a_layernorm"}},
    {"attn_q_b", .names = {"self_attn.q_b_proj"}},
    {"attn_kv_a_mqa", .names = {"self_attn.kv_a_proj_with_mqa"}},
    {"attn_kv_a_norm", .names = {"self_attn.kv_a_layernorm"}},
    {"attn_kv_b", .names = {"self_attn.kv_b_proj"}},
    {"attn_k_b.weight", .names = {"self_attn.kv_b_proj.weight" KEYS_PART}},
    {"attn_v_b.weight", .names = {"self_attn.kv_b_proj.weight" VALUES_PART}},
    {"indexer.attn_q_b", .names = {"self_attn.indexer.wq_b"}},
    {"indexer.attn_k", .names = {"self_attn.indexer.wk"}},
    {"indexer.k_norm", .names = {"self_attn.indexer.k_norm"}},
    {"indexer.proj", .names = {"self_attn.indexer.weights_proj"}},

    {"attn_gate", .names = {"linear_attn.in_proj_z"}},
    {"attn_qkv_gate", .names = {"linear_attn.in_proj_qkv", "linear_attn.in_proj_z"}},
    {"ssm_beta", .names = {"linear_attn.in_proj_b"}},
    {"ssm_alpha", .names = {"linear_attn.in_proj_a"}},
    {"ssm_beta_alpha", .names = {"linear_attn.in_proj_b", "linear_attn.in_proj_a"}},
    {"ssm_conv1d", .names = {"linear_attn.conv1d"}},
    {"ssm_a", .names = {"linear_attn.A_log"}},
    {"ssm_dt.bias", .names = {"linear_attn.dt_bias"}},
    {"ssm_norm", .names = {"linear_attn.norm"}},
    {"ssm_out", .names = {"linear_attn.out_proj"}},

    {"ffn_gate", .names = {"mlp.gate_proj"}},
    {"ffn_up", .names = {"mlp.up_proj"}},
    {"ffn_down", .names = {"mlp.down_proj"}},

    {"ffn_gate_inp", {"block_sparse_moe.gate"}, .model_type = "mixtral"},
    {"ffn_gate_inp", {"mlp.router"}, .model_type = "gpt_oss"},
    {"ffn_gate_inp", .names = {"mlp.gate"}},
    {"exp_probs_b.bias", .names = {"mlp.gate.e_score_correction_bias"}},

    {"ffn_gate_exps", {"w1"}, "mixtral", .is_per_expert = true},
    {"ffn_up_exps", {"w3"}, "mixtral", .is_per_expert = true},
    {"ffn_down_exps", {"w2"}, "mixtral", .is_per_expert = true},
    {"ffn_gate_up_exps", {"w1", "w3"}, "mixtral", .is_per_expert = true},
    {"ffn_gate_exps", {"gate_proj"}, .is_per_expert = true},
    {"ffn_up_exps", {"up_proj"}, .is_per_expert = true},
    {"ffn_down_exps", {"down_proj"}, .is_per_expert = true},
    {"ffn_gate_up_exps", {"gate_proj", "up_proj"}, .is_per_expert = true},

    {"ffn_gate_inp_shexp", .names = {"mlp.shared_expert_gate"}},
    {"ffn_gate_shexp", {"mlp.shared_expert.gate_proj"}, .model_type = "qwen3_5_moe_text"},
    {"ffn_up_shexp", {"mlp.shared_expert.up_proj"}, .model_type = "qwen3_5_moe_text"},
    {"ffn_down_shexp", {"mlp.shared_expert.down_proj"}, .model_type = "qwen3_5_moe_text"},
    {"ffn_gate_shexp", .names = {"mlp.shared_experts.gate_proj"}},
    {"ffn_up_shexp", .names = {"mlp.shared_experts.up_proj"}},
    {"ffn_down_shexp", .names = {"mlp.shared_experts.down_proj"}},
};

/* In a layer with a delta net, this name means another tensor than beside attention. */
static const Rule delta_net_inputs = {"attn_qkv", .names = {"linear_attn.in_proj_qkv"}};

typedef struct Namer {
    const Architecture *architecture;
    const json_t *config;
    const TensorTable *stored;
    TensorTable *table;
    const char *prefix;
    Error *err;
} Namer;

/* A tensor's name within its layer. */
typedef struct LayerName {
    unsigned long layer;
    const char *rest;
    const char *ending; /* What a rule leaves of `rest`. */
} LayerName;

static uint64_t size_in(const Namer *namer, const char *key) {
    return (uint64_t)json_integer_value(json_member(namer->config, key));
}

static bool name_ends_with(const char *name, const char *ending) {
    return text_ends_with(text_of(name), text_of(ending));
}

static StoredView view_of(const Namer *namer, const char *name) {
    if (namer->architecture->pairs_heads && (strstr(name, ".q_proj.") || strstr(name, ".k_proj.")))
        return VIEW_PAIRED;
    if (name_ends_with(name, ".A_log")) return VIEW_NEGATED_EXPONENT;

    bool is_folded = namer->architecture->folds_norms && name_ends_with(name, "norm.weight");
    return is_folded && !strstr(name, ".linear_attn.") ? VIEW_PLUS_ONE : VIEW_AS_IS;
}

static bool add(const Namer *namer, StoredTensor tensor, const char *name) {
    if (namer->table->count == TENSORS_MAX)
        return fail(namer->err, "it has more experts than any model; " GGUF_GET_AGAIN);

    /* A matrix of one row loses that dimension. */
    if (tensor.rank == 1 && name_ends_with(name, "shared_expert_gate.weight")) {
        tensor.rank = 2;
        tensor.shape[1] = tensor.shape[0];
        tensor.shape[0] = 1;
    }

    if (!view_apply(&tensor, view_of(namer, name), size_in(namer, "head_dim"), namer->err))
        return false;

    tensor.name = name;
    return tensor_table_add(namer->table, &tensor, namer->err);
}

/* Along its outermost dimension. */
static StoredTensor slice(StoredTensor tensor, uint64_t first, uint64_t count) {
    uint64_t item_bytes = tensor.bytes / tensor.shape[0];

    tensor.offset += first * item_bytes;
    tensor.bytes = count * item_bytes;
    tensor.shape[0] = count;
    return tensor;
}

/* The rows of each part after the first, which has the rest. */
static uint64_t later_part_rows(const Namer *namer, const Rule *rule, uint64_t rows) {
    if (rule->names[2]) return size_in(namer, "num_key_value_heads") * size_in(namer, "head_dim");

    if (strcmp(rule->stored, "attn_qkv_gate") == 0)
        return size_in(namer, "linear_num_value_heads") * size_in(namer, "linear_value_head_dim");
    return rows / 2;
}

static bool add_parts(const Namer *namer, const Rule *rule, StoredTensor tensor, const char *prefix,
                      const char *ending) {
    size_t count = 1;
    while (count < PARTS_MAX && rule->names[count]) count++;

    uint64_t later_rows = count > 1 ? later_part_rows(namer, rule, tensor.shape[0]) : 0;
    uint64_t rows = sub_sat(tensor.shape[0], mul_sat(count - 1, later_rows));
    if (rows == 0 || (count > 1 && later_rows == 0))
        return fail(namer->err, "it has too few rows for what it stacks; " GGUF_GET_AGAIN);

    for (uint64_t i = 0, first = 0; i < count; i++, first += rows, rows = later_rows) {
        char name[2 * NAME_BYTES];
        snprintf(name, sizeof name, "%s%s%s", prefix, rule->names[i], ending);
        if (!add(namer, count > 1 ? slice(tensor, first, rows) : tensor, name)) return false;
    }
    return true;
}

static bool add_experts(const Namer *namer, const Rule *rule, const StoredTensor *stack,
                        LayerName name) {
    uint64_t count = size_in(namer, "num_local_experts");
    if (stack->rank < 2 || stack->shape[0] != count)
        return fail(namer->err, "it does not stack 'expert_count' experts; " GGUF_GET_AGAIN);

    for (uint64_t i = 0; i < count; i++) {
        StoredTensor expert = slice(*stack, i, 1);
        expert.rank--;
        memmove(expert.shape, expert.shape + 1, sizeof expert.shape - sizeof *expert.shape);

        char prefix[NAME_BYTES];
        snprintf(prefix, sizeof prefix, "%slayers.%lu.%s.experts.%u.", namer->prefix, name.layer,
                 rule->model_type ? "block_sparse_moe" : "mlp", (unsigned)i);
        if (!add_parts(namer, rule, expert, prefix, name.ending)) return false;
    }
    return true;
}

static bool fits(const Namer *namer, const Rule *rule, LayerName *name) {
    Text model_type = json_text(json_member(namer->config, "model_type"));
    if (!text_starts_with(text_of(name->rest), text_of(rule->stored))) return false;
    if (rule->model_type && !text_is(model_type, rule->model_type)) return false;

    name->ending = name->rest + strlen(rule->stored);
    return !*name->ending || !strcmp(name->ending, ".weight") || !strcmp(name->ending, ".bias");
}

static const Rule *find_rule(const Namer *namer, LayerName *name) {
    char rates[NAME_BYTES];
    snprintf(rates, sizeof rates, "blk.%lu.ssm_a", name->layer);
    if (tensor_table_find(namer->stored, rates) && fits(namer, &delta_net_inputs, name))
        return &delta_net_inputs;

    for (size_t i = 0; i < COUNT(rules); i++)
        if (fits(namer, &rules[i], name)) return &rules[i];
    return NULL;
}

/* A tensor that snug does not know may change what the others mean, as a scale would. */
static bool refuse_unknown(const Namer *namer) {
    return fail(namer->err, "snug does not know what it is for; choose another file of this model");
}

static bool add_layer_tensor(const Namer *namer, const StoredTensor *tensor, const char *number) {
    char *end;
    LayerName name = {.layer = strtoul(number, &end, 10)};
    if (!isdigit((unsigned char)*number) || *end != '.') return refuse_unknown(namer);

    char prefix[NAME_BYTES];
    snprintf(prefix, sizeof prefix, "%slayers.%lu.", namer->prefix, name.layer);
    name.rest = end + 1;

    /* Speculation layers never run, so any name will do. */
    if (name.layer >= size_in(namer, "num_hidden_layers"))
        return add_parts(namer, &(Rule){.names = {name.rest}}, *tensor, prefix, "");

    const Rule *rule = find_rule(namer, &name);
    if (!rule) return refuse_unknown(namer);

    return rule->is_per_expert ? add_experts(namer, rule, tensor, name)
                               : add_parts(namer, rule, *tensor, prefix, name.ending);
}

static bool add_tensor(const Namer *namer, const StoredTensor *tensor) {
    Text name = text_of(tensor->name);
    if (text_starts_with(name, text_of("blk.")))
        return add_layer_tensor(namer, tensor, tensor->name + strlen("blk."));

    if (text_is(name, "output.weight")) return add(namer, *tensor, "lm_head.weight");
    if (text_is(name, "rope_freqs.weight")) return add(namer, *tensor, ROPE_DIVISORS_NAME);

    bool is_embedding = text_is(name, "token_embd.weight");
    if (!is_embedding && !text_is(name, "output_norm.weight")) return refuse_unknown(namer);

    Rule rule = {.names = {is_embedding ? "embed_tokens" : "norm"}};
    return add_parts(namer, &rule, *tensor, namer->prefix, ".weight");
}

/* Some files have the whole matrix as well as its halves. */
static bool join_expansions(const Namer *namer) {
    for (uint64_t i = 0; i < min_size(size_in(namer, "num_hidden_layers"), namer->stored->count);
         i++) {
        static const char *const stored_names[] = {"attn_k_b", "attn_v_b", "attn_kv_b"};
        const StoredTensor *found[COUNT(stored_names)];
        char name[NAME_BYTES];

        for (size_t k = 0; k < COUNT(stored_names); k++) {
            snprintf(name, sizeof name, "blk.%u.%s.weight", (unsigned)i, stored_names[k]);
            found[k] = tensor_table_find(namer->stored, name);
        }
        if (!found[0] || !found[1] || found[2]) continue;

        StoredTensor joined = {.name = name};
        snprintf(name, sizeof name, "%slayers.%u.self_attn.kv_b_proj.weight", namer->prefix,
                 (unsigned)i);
        if (!view_join(found[0], found[1], &joined, namer->err) ||
            !tensor_table_add(namer->table, &joined, namer->err))
            return false;
    }
    return true;
}

bool gguf_name_tensors(const Architecture *architecture, const json_t *config,
                       const TensorTable *stored, TensorTable *table, Error *err) {
    /* As in transformers, a model that embeds is one without "model." before its names. */
    const char *prefix = json_member(config, "gguf_embeds") ? "" : "model.";
    Namer namer = {architecture, config, stored, table, prefix, err};

    for (const StoredTensor *tensor = stored->tensors; tensor < stored->tensors + stored->count;
         tensor++)
        if (!add_tensor(&namer, tensor)) return fail_in(err, "the tensor '%s'", tensor->name);

    if (!join_expansions(&namer)) return false;

    table->data_bytes = stored->data_bytes;
    return true;
}
