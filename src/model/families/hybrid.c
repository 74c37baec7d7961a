#include "model/family.h"

const Family hybrid_families[] = {{0}};
