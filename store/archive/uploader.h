/* The uploader is the thread that copies one rank's share of the queue into the archive, each file
 * as soon as the archive's catalog lists it. */
#ifndef CAIRN_ARCHIVE_UPLOADER_H
#define CAIRN_ARCHIVE_UPLOADER_H

#include "archive/mailbox.h"

extern const struct thread_type uploader_type;

#endif
