#include "base/cpu.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <pthread.h>

static bool has_avx2;

static void detect(void) {
    /* __builtin_cpu_supports() also checks that the operating system saves the wide registers. Some
     * compilers do not know its "f16c", so that feature is read with CPUID. */
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) != 0;
}

bool cpu_has_avx2(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, detect);
    return has_avx2;
}

bool cpu_has_avx512(void) {
    return cpu_has_avx2() && __builtin_cpu_supports("avx512f");
}

#else

bool cpu_has_avx2(void) {
    return false;
}

bool cpu_has_avx512(void) {
    return false;
}

#endif
