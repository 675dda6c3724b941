/* Which vector instructions this processor has. The kernels, which process every byte of a tensor,
 * use this to choose an implementation at run time. */
#ifndef CAIRN_BASE_CPU_H
#define CAIRN_BASE_CPU_H

#include <stdbool.h>

/* Forces inlining, so that the compiler specialises the function for each constant dtype or
 * width. */
#define SPECIALISED static inline __attribute__((always_inline))

/* Whether code in *_avx2.c files may run: it needs AVX2, FMA and F16C. Those files are empty on
 * other architectures than x86-64, so calls to them go under `#ifdef __x86_64__`. */
bool cpu_has_avx2(void);

/* Whether code in *_avx512.c files may run: it needs AVX-512F. */
bool cpu_has_avx512(void);

#endif
