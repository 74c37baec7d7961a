#include "text/tokenizer/gguf/recipe.h"

#include "base/json_writer.h"
#include "text/tokenizer/gguf/gguf.h"
#include "text/tokenizer/steps.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define BLANKS "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

#define LLAMA3_WORDS CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SIGNS "[\\r\\n]*|" BLANKS
#define QWEN2_WORDS CONTRACTION "|" LEAD "\\p{L}+|\\p{N}|" SIGNS "[\\r\\n]*|" BLANKS
#define QWEN35_WORDS                                                                               \
    CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" BLANKS
#define TEKKEN_WORDS                                                                               \
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}|" SIGNS "[\\r\\n/]*|" BLANKS
#define GPT4O_WORDS                                                                                \
    LEAD UPPER "*" LOWER "+" CONTRACTION "?|" LEAD UPPER "+" LOWER "*" CONTRACTION                 \
               "?|\\p{N}{1,3}|" SIGNS "[\\r\\n/]*|" BLANKS

#define DEEPSEEK_CJK "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+"
#define DEEPSEEK_WORDS                                                                             \
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"                                       \
    "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" BLANKS

static const Recipe byte_level_recipes[] = {
    {{"llama-bpe", "llama3", "llama-v3"}, {LLAMA3_WORDS}, .ignores_merges = true, .adds_bos = true},
    {{"smaug-bpe", "glm4", "glm5"}, {LLAMA3_WORDS}, .ignores_merges = true},
    {{"tekken", "pixtral"}, {TEKKEN_WORDS}, .ignores_merges = true, .adds_bos = true},
    {{"smollm"}, .splits = {"\\p{N}", GPT2_WORDS}},
    {{"gpt-2"}, .splits = {GPT2_WORDS}},
    {{"qwen2", "deepseek-r1-qwen"}, {QWEN2_WORDS}, .composes = true},
    {{"qwen35"}, {QWEN35_WORDS}, .composes = true},
    {{"gpt-4o"}, {GPT4O_WORDS}, .ignores_merges = true},
    {{"deepseek-v3"}, .splits = {"\\p{N}{1,3}", DEEPSEEK_CJK, DEEPSEEK_WORDS}},
};

static const Recipe sentencepiece = {.is_sentencepiece = true, .adds_bos = true};

static const Recipe *find_byte_level(Text pre, Error *err) {
    char storage[256];
    Buffer known = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < COUNT(byte_level_recipes); i++) {
        for (const char *const *name = byte_level_recipes[i].names; *name; name++) {
            if (text_is(pre, *name)) return &byte_level_recipes[i];
            buffer_format(&known, "%s%s", known.length > 0 ? ", " : "", *name);
        }
    }

    if (pre.length == 0)
        error_set(
            err, ERROR_FAILED,
            "it names no pre-tokenizer, as old converters left that out; choose a newer file");
    else
        error_set(err, ERROR_FAILED,
                  "the pre-tokenizer '%.*s' is not supported; choose the model's safetensors "
                  "release, or a file with one of these: %s",
                  (int)min_size(pre.length, 100), pre.data, known.data);
    return NULL;
}

const Recipe *recipe_find(Text model, Text pre, Error *err) {
    if (text_is(model, "llama")) return &sentencepiece;
    if (text_is(model, "gpt2")) return find_byte_level(pre, err);

    error_set(err, ERROR_FAILED,
              "the tokenizer '%.*s' is not supported, only 'gpt2' and 'llama'; choose the model's "
              "safetensors release",
              (int)min_size(model.length, 100), model.data);
    return NULL;
}

bool gguf_tokenizer_check(Text model, Text pre, Error *err) {
    return recipe_find(model, pre, err) != NULL;
}

static void write_byte_level(const Recipe *recipe, Buffer *out) {
    buffer_format(out,
                  "{\"model\": {\"type\": \"BPE\", \"ignore_merges\": %s}, \"normalizer\": %s,"
                  " \"decoder\": {\"type\": \"ByteLevel\"},"
                  " \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [",
                  recipe->ignores_merges ? "true" : "false",
                  recipe->composes ? "{\"type\": \"NFC\"}" : "null");

    for (size_t i = 0; i < COUNT(recipe->splits) && recipe->splits[i]; i++) {
        buffer_add_string(out, "{\"type\": \"Split\", \"pattern\": {\"Regex\": ");
        json_put_string(&(JsonWriter){.out = out}, NULL, recipe->splits[i]);
        buffer_add_string(out, "}},");
    }
    buffer_add_string(
        out, "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": false}]}}");
}

static void write_sentencepiece(bool adds_space, Buffer *out) {
    buffer_format(
        out,
        "{\"model\": {\"type\": \"BPE\", \"byte_fallback\": true, \"fuse_unk\": true},"
        " \"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [%s"
        "  {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"\u2581\"}]},"
        " \"decoder\": {\"type\": \"Sequence\", \"decoders\": ["
        "  {\"type\": \"Replace\", \"pattern\": {\"String\": \"\u2581\"}, \"content\": \" \"},"
        "  {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
        "  {\"type\": \"Strip\", \"content\": \" \", \"start\": %d}]}}",
        adds_space ? "{\"type\": \"Prepend\", \"prepend\": \"\u2581\"}," : "", adds_space);
}

const json_t *recipe_settings(const Recipe *recipe, bool adds_space, Arena *workspace, Error *err) {
    char storage[2048];
    Buffer out = buffer_over(storage, sizeof storage);

    if (recipe->is_sentencepiece)
        write_sentencepiece(adds_space, &out);
    else
        write_byte_level(recipe, &out);

    CHECK(!out.overflowed);
    return json_parse(buffer_text(&out), workspace, err);
}
