#include "model/quantization.h"

bool quantization_read(const json_t *config, Quantization *quantization, Error *err) {
    *quantization = (Quantization){0};

    const json_t *settings = json_member(config, "quantization_config");
    if (!settings) settings = json_member(config, "quantization");
    if (!settings) return true;

    Text method = json_text(json_member(settings, "quant_method"));
    return fail(err,
                "'quantization_config' (%s) is not supported; choose the model's BF16, F16 or F32 "
                "checkpoint",
                method.length > 0 ? method.data : "no method named");
}
