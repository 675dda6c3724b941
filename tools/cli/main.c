/* cairn: the program as one process. It needs no MPI. */
#include "program.h"

static int alone(int number) {
    return number;
}

int main(int argc, char **argv) {
    const struct launcher launcher = {.program = "cairn", .least = alone, .open = cairn_open};
    return program_run(&launcher, argc, argv);
}
