/* What the kernels, which touch every byte, ask of the compiler and the processor. */
#ifndef CAIRN_BASE_CPU_H
#define CAIRN_BASE_CPU_H

#include <stdbool.h>

/* For a function that is written once and compiled anew for each constant dtype or width. */
#define SPECIALISED static inline __attribute__((always_inline))

/* AVX2, FMA and F16C: what files named *_avx2.c are compiled for. They are empty except on
 * x86-64, so calls to them stand under `#ifdef __x86_64__`. */
bool cpu_has_avx2(void);

/* Likewise AVX-512F, for *_avx512.c. */
bool cpu_has_avx512(void);

#endif
