/* A cairn_group between processes, over socket pairs. When a rank dies, the others are told
 * CAIRN_DISCONNECTED and live on, which no launcher would allow them for long. */
#ifndef TESTS_FAULTS_SOCKETS_H
#define TESTS_FAULTS_SOCKETS_H

#include <cairn.h>

enum { MAX_RANKS = 4 };

struct sockets {
    int rank;
    int ranks;
    bool slow;
    bool keeps_deadlines;
    int ends[MAX_RANKS][MAX_RANKS]; /* [i][j] is rank i's end of its pair with rank j. */
};

void sockets_open(struct sockets *sockets, int ranks);

/* Close the ends that are not this rank's; all of them for -1. */
void sockets_keep(struct sockets *sockets, int rank);

cairn_group sockets_group(struct sockets *sockets);

#endif
