/* What a server's reply means: whether the request worked, whether to repeat it, and what to tell
 * the user if it did not. */
#ifndef CAIRN_S3_REPLY_H
#define CAIRN_S3_REPLY_H

#include "s3/credentials.h"
#include "s3/http.h"
#include "s3/settings.h"
#include "s3/xml.h"

/* Zero is empty. */
struct s3_reply {
    struct http_reply http;
    struct xml xml; /* The body, parsed. */
};

void s3_reply_free(struct s3_reply *reply);

/* Whether it is an error with this code, such as "NoSuchKey". */
bool s3_reply_is(const struct s3_reply *reply, const char *code);

enum verdict {
    VERDICT_SUCCESS,
    VERDICT_RETRY,           /* The same request may work later. */
    VERDICT_BAD_CREDENTIALS, /* The same request may work with other credentials. */
    VERDICT_REFUSED
};

/* `required` is the path of an element that a successful reply has, or NULL. */
enum verdict s3_reply_judge(const struct s3_reply *reply, const char *required);

/* Say why a request failed, and what may help. The status is CAIRN_IO or CAIRN_NO_SPACE. */
cairn_status s3_reply_explain(const struct s3_reply *reply, const struct s3_settings *settings,
                              const struct credentials *credentials, cairn_error *error);

#endif
