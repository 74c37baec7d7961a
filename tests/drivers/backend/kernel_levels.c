/* Prints the levels of kernels that this CPU runs, best first. */
#include <stdio.h>

#include "backend/cpu/kernels.h"

int main(void) {
    for (size_t i = 0; kernels_supported(i); i++)
        printf("%s%s", i > 0 ? " " : "", kernels_supported(i)->name);
    puts("");
    return 0;
}
