#include "model/family.h"

const Family latent_families[] = {{0}};
