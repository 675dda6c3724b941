/* A race is several processes at work on one store at once, through two mounts that stand for two
 * hosts: writers that load and save, a pruner, and readers that load and verify. */
#ifndef TESTS_MOUNTS_RACE_H
#define TESTS_MOUNTS_RACE_H

/* Race on a new store, which the two paths name, until so many saves have been acknowledged. Fails
 * the test if one of those is lost, or if a reader meets damage, a wrong byte or an old head. */
void race(const char *first, const char *second, unsigned saves);

#endif
