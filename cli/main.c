#include <stdio.h>

#include "nnferry.h"

int main(void) { return puts("nnferry " NF_VERSION) < 0; }
