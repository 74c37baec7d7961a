#include "model/family.h"

const Family moe_families[] = {{0}};
