/* A credential process is a command that prints credentials as JSON, in the form that AWS's tools
 * define. What it prints to stderr reaches the user's, and nothing that it prints is ever put in a
 * message. */
#ifndef CAIRN_S3_CREDENTIAL_PROCESS_H
#define CAIRN_S3_CREDENTIAL_PROCESS_H

#include "s3/credentials.h"

/* Run the command in a shell, for at most a minute. `origin` names it in messages. Keys that it did
 * not print are NULL. */
cairn_status credential_process_run(const char *command, const char *origin, struct arena *arena,
                                    struct credentials *credentials, cairn_error *error);

#endif
