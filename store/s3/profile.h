/* A profile is a named group of settings in the two files that AWS's tools share, ~/.aws/config
 * and ~/.aws/credentials. AWS_PROFILE chooses it. A setting that is indented under another has
 * both names, as in "s3.addressing_style". */
#ifndef CAIRN_S3_PROFILE_H
#define CAIRN_S3_PROFILE_H

#include "base/bytes.h"
#include "s3/text.h"

/* Zero is empty. */
struct profile {
    const char *name;
    struct buffer settings; /* Of struct field. A later one overrides an earlier one. */
    struct arena arena;
};

/* Read the chosen profile. Files that do not exist are empty, but a profile that was chosen by
 * name must exist. Free it whatever the status. */
cairn_status profile_read(struct profile *profile, cairn_error *error);
void profile_free(struct profile *profile);

/* NULL if the setting is absent or empty. */
const char *profile_value(const struct profile *profile, const char *name);

#endif
