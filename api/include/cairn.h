/** Cairn: a versioned checkpoint store for distributed training.
 *
 *  The model
 *
 *  A store is one run's checkpoints. It lives in one or more directories, and no rank needs to
 *  see another's. A trainer describes its state once, as named shards (boxes of global tensors)
 *  and values (byte strings). Each save commits a version; versions form a tree, whose head is
 *  what "latest" means. Any later job loads any version, whatever its rank count, sharding,
 *  wrappers or placement. The head's line is the head and its ancestors, and any other version is
 *  on a branch.
 *
 *  A save writes tensors in chunks of about 1 MiB, into files called segments. The catalog, of
 *  which every directory has a copy, lists the versions and says which is the head.
 *
 *      cairn_open("/local/run", NULL, &store, &error);
 *      cairn_state_new(&state, &error);
 *      cairn_state_add(state, &shard, &error);
 *      cairn_load(store, "latest", state, NULL, NULL, &error);
 *      cairn_save(store, iteration, state, NULL, &error);
 *
 *  A selector names a version:
 *
 *      latest     the head (so does NULL)
 *      300        the newest version of that iteration on the head's line
 *      @17        version number 17, on any branch
 *      id:3f9a... the version with that id, which unlike its number never changes
 *      min:loss   the best version on the head's line that still has data; max: likewise
 *      clean      the newest such version whose tensors have no NaN and no new infinities
 *      full:clean the same among versions that are not partial; latest, min: and max: likewise
 *      release    a tag
 *
 *  Conventions
 *
 *  - A collective call is made by all ranks in the same order, and gives all of them the same
 *    status and message. A local call involves no other rank.
 *  - A struct that the caller fills begins with its `size`, and zero is every other field's
 *    default: `cairn_options options = {.size = sizeof options};`. NULL options are all defaults.
 *  - A struct that the library returns is freed, with all it points to, by cairn_free(). It is
 *    NULL after a failure unless stated. Such structs may grow, so lists hold pointers to them.
 *  - `error` may be NULL. Strings and arrays are copied; tensor data is not.
 *  - The library never prints or exits. It handles only the signals that are named to
 *    cairn_preemption_open().
 *
 *  Caveats
 *
 *  - A handle serves one thread at a time. In a forked child it refuses every call, and closing
 *    it there does nothing.
 *  - With two copies, a job that is missing two directories may not see the newest versions,
 *    and likewise for any other number of `copies`.
 *  - Checksums guard against damage, not against a forged store.
 */
#ifndef CAIRN_H
#define CAIRN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define CAIRN_API __attribute__((visibility("default")))
#else
#define CAIRN_API
#endif

#define CAIRN_VERSION "0.2.0"

/* Limits. Past one of them a call fails with CAIRN_INVALID. */
#define CAIRN_MAX_NAME 4096                 /**< Bytes in the name of a tensor or value. */
#define CAIRN_MAX_AXES 32                   /**< Axes of a tensor. */
#define CAIRN_MAX_TENSORS (1 << 24)         /**< Names in a version, and shards in a state. */
#define CAIRN_MAX_BYTES (UINT64_C(1) << 50) /**< Bytes in a tensor. */
#define CAIRN_MAX_VALUE (UINT64_C(1) << 40) /**< Bytes in a value. */
#define CAIRN_MAX_LABEL 255                 /**< Bytes in a tag or the name of a metric. */
#define CAIRN_MAX_METRICS 1024              /**< Metrics of a version. */
#define CAIRN_MAX_TEXT (1 << 20)            /**< Bytes in a note or a rewrite table. */

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum cairn_status {
    CAIRN_OK = 0,
    CAIRN_INVALID = 1,      /**< A bad argument, or shards that do not tile their tensor. */
    CAIRN_EMPTY = 2,        /**< The store never had a version. See also cairn_load(). */
    CAIRN_NOT_FOUND = 3,    /**< The selector matches no version, or its data was pruned. */
    CAIRN_MISMATCH = 4,     /**< Names, shapes or dtypes do not match, or replicas differ. */
    CAIRN_CONFLICT = 5,     /**< Someone else moved the head. Load, then go on. */
    CAIRN_BUSY = 6,         /**< Another writer holds a directory. */
    CAIRN_DAMAGED = 7,      /**< Stored bytes are corrupt, unreadable or in no visible directory. */
    CAIRN_DIVERGED = 8,     /**< Directories hold different histories; see cairn_repair(). */
    CAIRN_NOT_A_STORE = 9,  /**< The path is something else, or a part of another store. */
    CAIRN_UNSUPPORTED = 10, /**< A newer format, or a feature that this build lacks. */
    CAIRN_NO_SPACE = 11,    /**< A disk or quota is full. */
    CAIRN_NO_MEMORY = 12,
    CAIRN_IO = 13,           /**< Any other failure of the file system. */
    CAIRN_DEVICE = 14,       /**< A CUDA call failed. */
    CAIRN_TIMEOUT = 15,      /**< A rank did not arrive in time. Only cairn_close() may follow. */
    CAIRN_DISCONNECTED = 16, /**< Communication failed. Only cairn_close() may follow. */
    CAIRN_ABORTED = 17       /**< For callers to give to cairn_agree(). */
} cairn_status;

/** Detail beyond the status, for a program that words its own advice. Later releases may add
 *  causes. No program should read the text of a message, which may change.
 */
typedef enum cairn_cause {
    CAIRN_CAUSE_OTHER = 0,
    CAIRN_CAUSE_REPLICAS_DIFFER = 1, /**< Ranks saved different bytes under one name. */
    CAIRN_CAUSE_BAD_RULES = 2,       /**< The text of a rewrite table is malformed. */
    CAIRN_CAUSE_PARTIAL = 3          /**< The version is partial, and lacks a wanted name. */
} cairn_cause;

/** Callers allocate it, so its size and offsets never change. */
typedef struct cairn_error {
    cairn_status status;
    int rank;             /**< The rank that failed, or -1 if no single rank did. */
    bool buffers_changed; /**< A load failed after it began to fill the state. */
    char message[1024];   /**< One line, with control characters escaped. */
    uint8_t cause;        /**< A cairn_cause. */
} cairn_error;

/** The status as a word, such as "no-space". Static. */
CAIRN_API const char *cairn_status_name(cairn_status status);

/** The release of the library that is loaded, to compare with CAIRN_VERSION. Static. */
CAIRN_API const char *cairn_version(void);

/** Free a struct or string that the library returned. NULL is allowed. */
CAIRN_API void cairn_free(const void *result);

/* ---- Describing state (all local) ------------------------------------------------------------ */

typedef enum cairn_dtype {
    CAIRN_BOOL = 1,
    CAIRN_U8 = 2,
    CAIRN_I8 = 3,
    CAIRN_U16 = 4,
    CAIRN_I16 = 5,
    CAIRN_U32 = 6,
    CAIRN_I32 = 7,
    CAIRN_U64 = 8,
    CAIRN_I64 = 9,
    CAIRN_F16 = 10,
    CAIRN_BF16 = 11,
    CAIRN_F32 = 12,
    CAIRN_F64 = 13,
    CAIRN_C64 = 14,
    CAIRN_C128 = 15,
    CAIRN_F8_E4M3 = 16,
    CAIRN_F8_E5M2 = 17,
    CAIRN_F8_E4M3FNUZ = 18,
    CAIRN_F8_E5M2FNUZ = 19,
    CAIRN_F8_E8M0 = 20,
    CAIRN_F6_E2M3 = 21, /**< F6 and F4 are packed: a shard's rows must be whole bytes. */
    CAIRN_F6_E3M2 = 22,
    CAIRN_F4 = 23
} cairn_dtype;

/** The name that safetensors gives the dtype, such as "BF16", or NULL if it is none. Static. */
CAIRN_API const char *cairn_dtype_name(cairn_dtype dtype);

/** The dtype with that name, or 0. */
CAIRN_API cairn_dtype cairn_dtype_from_name(const char *name);

/** Bits in one element, or 0 if `dtype` is none. */
CAIRN_API unsigned cairn_dtype_bits(cairn_dtype dtype);

/** What it means when several ranks save the same box of the same name. */
typedef enum cairn_sharing {
    CAIRN_REPLICATED = 0,  /**< The bytes must be equal, or the save fails. Written once. */
    CAIRN_LOWEST_RANK = 1, /**< They may differ, as BatchNorm's do. The lowest rank's are kept. */
    CAIRN_PER_RANK = 2     /**< Each rank's is its own: whole, and of any shape. All are kept. */
} cairn_sharing;

typedef enum cairn_memory {
    CAIRN_HOST = 0,
    CAIRN_CUDA = 1,
    CAIRN_FILE = 2 /**< A range of an open file, for streaming data that is larger than memory. */
} cairn_memory;

/** A box of a global tensor, and where its elements lie, contiguous and row-major. */
typedef struct cairn_shard {
    size_t size;
    const char *name;
    cairn_dtype dtype;
    int ndim;               /**< 0 for a scalar. */
    const uint64_t *shape;  /**< Of the global tensor. */
    const uint64_t *offset; /**< NULL for the origin. */
    const uint64_t *extent; /**< NULL for everything from `offset` on. */
    void *data;             /**< Borrowed while the state is used. May be NULL for an empty box. */
    cairn_sharing sharing;
    cairn_memory memory;
    int device;           /**< CAIRN_CUDA: the device's ordinal. */
    int fd;               /**< CAIRN_FILE: borrowed. A save reads it and a load writes it. */
    void *stream;         /**< CAIRN_CUDA: copies wait for the work queued on this stream. */
    uint64_t file_offset; /**< CAIRN_FILE: where the box's first byte lies. */
} cairn_shard;

/** A named, tagged byte string. Its length may change from save to save. */
typedef struct cairn_value {
    size_t size;
    const char *name;
    const void *data;
    size_t length;
    uint32_t tag; /**< For the caller's use, such as a type code. Must match on all ranks. */
    cairn_sharing sharing;
} cairn_value;

/** The shards and values that one rank saves or loads. */
typedef struct cairn_state cairn_state;

CAIRN_API cairn_status cairn_state_new(cairn_state **state, cairn_error *error);
CAIRN_API void cairn_state_free(cairn_state *state);

/** Add a shard. A rank may hold several of one tensor. Tensors whose shards all lie at the same
 *  addresses (tied weights) are stored once.
 *
 *  A state that refused a shard or a value remembers it: every save or load with it fails on
 *  all ranks with that error, so an unchecked mistake cannot leave a tensor out.
 */
CAIRN_API cairn_status cairn_state_add(cairn_state *state, const cairn_shard *shard,
                                       cairn_error *error);

/** Add elements [first, first + count) of the flattened tensor, which is how ZeRO shards it. They
 *  are contiguous at `shard->data`, and become at most 2 * ndim - 1 boxes. `shard->offset` and
 *  `shard->extent` must be NULL.
 */
CAIRN_API cairn_status cairn_state_add_flat(cairn_state *state, const cairn_shard *shard,
                                            uint64_t first, uint64_t count, cairn_error *error);

/** Add a value, or replace the one of that name. The bytes are copied. To load a value, set it
 *  first, with any bytes or none.
 */
CAIRN_API cairn_status cairn_state_set_value(cairn_state *state, const cairn_value *value,
                                             cairn_error *error);

/** Fill `value` (whose `size` is set) as last set or loaded. Its pointers are valid until that
 *  value is next set or loaded. CAIRN_NOT_FOUND: the state has no such value.
 */
CAIRN_API cairn_status cairn_state_get_value(const cairn_state *state, const char *name,
                                             cairn_value *value, cairn_error *error);

/* ---- Opening --------------------------------------------------------------------------------- */

typedef struct cairn_store cairn_store;

/** Which versions keep their data, on the nodes or in the archive. With every count zero, all do.
 *  Otherwise these do, as well as the newest one on the head's line, the newest clean one, the
 *  newest full one (see `partial` in cairn_save_options), tagged ones, and those that are yet to be
 *  archived. Pruned versions keep metrics and statistics.
 */
typedef struct cairn_retention {
    size_t size;
    uint64_t keep_last;      /**< The newest N on the head's line. A version off that line stays
                                  until N (at least 1) newer versions exist. The newest of
                                  up to N branches stay until the head passes their iteration. */
    uint64_t keep_every;     /**< Iterations that are a multiple of this, on whichever branch. */
    uint64_t keep_best;      /**< The best N on the head's line, and the best N of all. */
    const char *best_metric; /**< What "best" means: "min:loss" or "max:accuracy". */
    uint64_t keep_full;      /**< How many of the newest full versions are neither pruned nor
                                  thinned. Default: 1. Alone, this count prunes nothing. */
    const char *thin_to;     /**< Thin older versions that are kept, unless tagged: delete all but
                                  these names and what lies under them, such as "model,ema". Only
                                  versions that were saved under this same list can be thinned. */
} cairn_retention;

/** When a chunk counts as equal to its parent version's, and is stored as a reference. */
typedef enum cairn_reuse {
    CAIRN_REUSE_EQUAL_BYTES = 0,  /**< The stored chunk is read back and compared. */
    CAIRN_REUSE_EQUAL_HASHES = 1, /**< Compares only hashes, so misses damage to the old chunk. */
    CAIRN_REUSE_NEVER = 2
} cairn_reuse;

/** Reports this rank's progress, in bytes. Called from any thread, never from two at once. */
typedef void (*cairn_progress)(void *context, uint64_t done, uint64_t total);

/** `copies`, `rules`, both retentions, `archive_every`, `whole_store`, `delta` and whether there
 *  is an `archive` must match on all ranks.
 */
typedef struct cairn_options {
    size_t size;
    const char *const *directories; /**< Further directories of the store that this rank sees. */
    size_t directory_count;
    const char *domain; /**< Its failure domain, such as a rack. Default: the host's name. */
    const char *rules;  /**< A rewrite table, used at once and stored at the next change. */
    const cairn_retention *retention; /**< Stored at the next change. Default: the stored one. */
    const char *archive; /**< A directory or bucket that outlasts the nodes. It shares the store's
                              history, and decides which head is current. Some rank must see it. */
    /** Keep the archive's history up to date, and copy every Nth version, each rollback and each
     *  version with a tag that has no slash there, in the background. With 0 the archive is only
     * read. */
    uint64_t archive_every;
    uint64_t staging_bytes; /**< Most memory for asynchronous snapshots. Default: a quarter of
                                 the host's or the cgroup's, divided among its ranks. */
    double timeout;         /**< Seconds to wait for another rank. Default: 1800. */
    cairn_progress progress;
    void *progress_context;
    unsigned copies;  /**< Directories that hold each segment. Default: 2 if there are several. */
    unsigned threads; /**< Default: this rank's share of its CPUs and its cgroup's, at most 8.
                           More threads wait for I/O, but only this many compute at once. */
    cairn_reuse reuse;
    bool compress;    /**< Lossless; a chunk that does not shrink is stored plain. */
    bool whole_store; /**< Change nothing unless every directory in the catalog is visible.
                           For tools. Only a save or a repair then adds a directory. */
    const cairn_retention *archive_retention; /**< Like `retention`, for the archive. It needs
                                                   `archive_every`. Default: the stored one. */
    uint64_t device_staging_bytes; /**< Most GPU memory for asynchronous snapshots, which are then
                                            copied to the host in the background. Default: none. */
    bool delta; /**< Store a chunk as a lossless difference from its parent version's, where that
                     takes at most half the space. Each save then reads the parent's chunks. */
} cairn_options;

/** Open the store at `path`, a directory or "s3://bucket/prefix", in one process. Creates nothing;
 *  the first change does.
 *
 *  CAIRN_NOT_A_STORE: `path` is a file, or a folder of other files with no store to join.
 *  A store whose histories have diverged opens, but refuses all calls except cairn_repair().
 */
CAIRN_API cairn_status cairn_open(const char *path, const cairn_options *options,
                                  cairn_store **store, cairn_error *error);

/** Finish an asynchronous save, as cairn_wait() does, and free the handle whatever the status.
 *  Collective. NULL is allowed.
 */
CAIRN_API cairn_status cairn_close(cairn_store *store, cairn_error *error);

/** Take the oldest unread warning, or NULL if there is none. Warnings report, for example, fewer
 *  copies than before, or damage that a load avoided by reading another copy. Local. The text is
 *  valid until the next call on the store.
 */
CAIRN_API const char *cairn_next_warning(cairn_store *store);

/* ---- Saving ---------------------------------------------------------------------------------- */

typedef struct cairn_metric {
    const char *name;
    double value;
} cairn_metric;

/** Rank 0's metrics, note and tag are the version's. The flags must match on all ranks. */
typedef struct cairn_save_options {
    size_t size;
    const cairn_metric *metrics;
    size_t metric_count;
    const char *note;
    const char *tag; /**< Moved here if another version has it. */
    bool new_root;   /**< Start a line with no parent, at any iteration. */
    bool lazy;       /**< cairn_save_async() returns before the snapshot; see cairn_fence(). */
    char padding[6]; /**< Ignored, since a program for release 0.1.0 may have left it unset. */
    bool partial;    /**< The state is only a part of what a resume needs, such as the weights. A
                          version that is not partial is full. See cairn_load(). */
    bool detached;   /**< Leave the head where it is, as for an average or a fine-tune beside a
                        running job. The version keeps its data until cairn_drop(). */
} cairn_save_options;

/** Commit a version and make it the head. Its parent is the version that this handle last
 *  loaded or saved, otherwise the head.
 *
 *  Collective; `iteration` must match on all ranks. After success the version survives any
 *  crash and the loss of `copies` - 1 directories. After a failure it is absent or whole.
 *  CAIRN_INVALID: shards overlap, leave a gap or disagree on a shape, or the iteration is below
 *  the parent's. CAIRN_MISMATCH: replicas differ.
 *  CAIRN_CONFLICT: someone else moved the head since this handle last loaded or saved.
 */
CAIRN_API cairn_status cairn_save(cairn_store *store, uint64_t iteration, const cairn_state *state,
                                  const cairn_save_options *options, cairn_error *error);

/** Like cairn_save(), but return once a snapshot is taken. What exceeds `staging_bytes` is
 *  written before that. `state` may be changed or freed at once.
 *
 *  One save is in flight at a time: the next collective call waits for it and, if it failed,
 *  returns its error and does nothing else. If the group may not be used from another thread,
 *  nothing commits before that call. Local calls wait too, except cairn_next_warning() and
 *  cairn_poll().
 */
CAIRN_API cairn_status cairn_save_async(cairn_store *store, uint64_t iteration,
                                        const cairn_state *state, const cairn_save_options *options,
                                        cairn_error *error);

/** Do ahead of time what makes the first cairn_save_async() of `state` slow: agree on its layout,
 *  and allocate and pin the memory for its snapshot. Optional. Reads no tensor and changes no file.
 *
 *  Collective. Refuses shards that do not tile their tensor, as cairn_save() does.
 */
CAIRN_API cairn_status cairn_prepare_save(cairn_store *store, const cairn_state *state,
                                          cairn_error *error);

/** Wait until a lazy save has copied its tensors. Until then the caller may read them, but must not
 *  change or free them. Local.
 */
CAIRN_API void cairn_fence(cairn_store *store);

/** Whether no save is at work in the background on this rank, so that the next call will not wait
 *  for one. Local, and never waits. Ranks may get different answers; cairn_wait_for_save()
 *  gives the outcome.
 */
CAIRN_API bool cairn_poll(cairn_store *store);

/** Wait for the asynchronous save, if there is one, and return its outcome. Collective. */
CAIRN_API cairn_status cairn_wait_for_save(cairn_store *store, cairn_error *error);

/** The same, and then wait until the archive has the history and every version that is due.
 *
 *  Collective. Fails if the archive does, or makes no progress for a quarter of `timeout`. To other
 *  calls, a failure to archive is only a warning.
 */
CAIRN_API cairn_status cairn_wait(cairn_store *store, cairn_error *error);

/** Archive the newest version now, due or not and before all others, and wait for that. For a job
 *  whose time is up. Collective, and fails as cairn_wait() does.
 */
CAIRN_API cairn_status cairn_archive_now(cairn_store *store, cairn_error *error);

/* ---- Loading --------------------------------------------------------------------------------- */

/** Whose per-rank state a rank receives. */
typedef enum cairn_per_rank {
    CAIRN_PER_RANK_OWN = 0,  /**< Its own. CAIRN_MISMATCH if the rank count has changed. */
    CAIRN_PER_RANK_SKIP = 1, /**< Its own, or none if the rank count has changed. */
    CAIRN_PER_RANK_FROM = 2  /**< That of saved rank `from_rank`. */
} cairn_per_rank;

/** All but `from_rank` must match on all ranks. */
typedef struct cairn_load_options {
    size_t size;
    const char *renames; /**< Rules, as in a rewrite table, applied once to saved names alone. */
    cairn_per_rank per_rank;
    int from_rank;
    bool exact;         /**< Do not pass names through the store's rewrite table. */
    bool allow_missing; /**< Leave what was not saved untouched. Something must still match. */
    bool cast;          /**< Convert between float types of 8 bits or more, to nearest even. */
    bool peek;          /**< Do not make the loaded version the next save's parent. */
    char padding[4];    /**< Ignored, since a program for release 0.1.0 may have left it unset. */
    bool update;        /**< Hash what the buffers hold, and read only what differs. Where they hold
                             the base of a delta, that is only the delta. */
} cairn_load_options;

typedef struct cairn_names {
    size_t count;
    const char *const *items; /**< Sorted. */
} cairn_names;

/** What a load did, over all ranks. */
typedef struct cairn_report {
    uint64_t version;
    uint64_t iteration;
    int ranks; /**< How many ranks saved it. */
    bool from_archive;
    const char *fallback; /**< Why the head was not loaded, or NULL. Also given as a warning. */
    cairn_names missing;  /**< Names that were wanted but not saved. */
    cairn_names unused;   /**< Names that were saved but not wanted, spelled as saved. */
    cairn_names cast;     /**< Converted to another dtype. */
    cairn_names skipped;  /**< Per-rank state that some rank did not receive. */
    const char *id;       /**< The version's, for the selector "id:". */
    cairn_names changed;  /**< With `update`: the tensors whose bytes have changed on some rank. */
} cairn_report;

/** Fill `state` from a version, checking every byte. A rank's state may be empty.
 *
 *  Collective; `selector` must match on all ranks. Names, shapes, dtypes and the presence of
 *  the data are checked everywhere before any buffer changes. Damaged data is read from another
 *  copy. If there is none, "latest" falls back to an older version on the head's line, and any
 *  other selector fails. `report` may be NULL.
 *
 *  If a partial version lacks a wanted name, "latest", "clean", "min:" and "max:" choose again
 *  among the full versions, with a warning. Any other selector fails with CAIRN_CAUSE_PARTIAL.
 *
 *  A shard's `sharing` is ignored in favour of the saved one. A value may be loaded as a tensor
 *  with one axis of CAIRN_U8. Shards may share memory if their saved bytes are equal; if they are
 *  not, the load fails after buffers have changed.
 *  CAIRN_EMPTY: nothing was ever saved, so start afresh. With a warning, it also means that the
 *  archive knows of a run that left its nodes before it had archived anything.
 *  CAIRN_MISMATCH: after a fallback, `report` is still set, and names the version that was tried.
 */
CAIRN_API cairn_status cairn_load(cairn_store *store, const char *selector, cairn_state *state,
                                  const cairn_load_options *options, cairn_report **report,
                                  cairn_error *error);

/** Move the head to another version. Deletes nothing, so a rollback to "@N" undoes it.
 *  With a `state` (on all ranks or none), load it first, as cairn_load() does. Without one,
 *  "clean", "min:" and "max:" choose among the full versions, if there are any.
 *
 *  Collective; `selector` must match on all ranks. Durable on return.
 *  CAIRN_NOT_FOUND: `selector` matches no version, or its data was pruned.
 */
CAIRN_API cairn_status cairn_rollback(cairn_store *store, const char *selector, cairn_state *state,
                                      const cairn_load_options *options, cairn_report **report,
                                      cairn_error *error);

/** All must match on all ranks. */
typedef struct cairn_follow_options {
    size_t size;
    const cairn_load_options *load; /**< `update` and `peek` are always on. */
    bool newest;                    /**< Go straight to the newest version. */
    bool only_full;                 /**< Pass over partial versions. */
} cairn_follow_options;

/** Wait up to `timeout` seconds, which may be INFINITY, for the version that comes after the one
 *  with the id `after`, and update `state` to it. With `after` NULL that is the head. Pass each
 *  report's `id` to the next call. `*report` is NULL if no version came in time.
 *
 *  Collective. Takes no lock and writes nothing. It goes straight to the newest version after a
 *  rollback, and if the next one is pruned or damaged. It passes over partial versions that lack a
 *  wanted name. With `state` NULL it only names the version.
 */
CAIRN_API cairn_status cairn_follow(cairn_store *store, const char *after, double timeout,
                                    cairn_state *state, const cairn_follow_options *options,
                                    cairn_report **report, cairn_error *error);

/* ---- Asking about history -------------------------------------------------------------------- */

typedef struct cairn_version_info {
    uint64_t version; /**< From 1. */
    uint64_t parent;  /**< 0 for a root. */
    uint64_t iteration;
    double time;            /**< Seconds since 1970. */
    uint64_t logical_bytes; /**< Of all tensors and values. */
    uint64_t stored_bytes;  /**< Of the segments that this save wrote, counting one copy. */
    int ranks;
    unsigned copies;
    bool is_head;
    bool on_line;     /**< The head or one of its ancestors. */
    bool has_data;    /**< It is whole in the store or, if the options name one, in its archive. */
    bool clean;       /**< No NaN, and no tensor with more infinities than in its first version. */
    const char *note; /**< Or NULL. */
    cairn_names tags;
    size_t metric_count;
    const cairn_metric *metrics;
    const char *id; /**< 16 hexadecimal digits, for the selector "id:". */
    bool on_nodes;  /**< The nodes had all its data at the last change. */
    bool archived;  /**< The archive has all its data. */
    bool lost;      /**< Neither is so, although it was not pruned. */
    bool partial;   /**< It was saved as partial, or has been thinned. */
    bool thinned;   /**< Retention has deleted all but some of its names. */
    bool detached;  /**< It was saved without moving the head. */
} cairn_version_info;

typedef struct cairn_history {
    size_t count;
    const cairn_version_info *const *items; /**< Newest first. */
} cairn_history;

typedef struct cairn_log_options {
    size_t size;
    const uint64_t *first_iteration; /**< Inclusive bounds; NULL for none. */
    const uint64_t *last_iteration;
    const char *metric;  /**< List only versions that have this metric. */
    const double *above; /**< Exclusive bounds on that metric; NULL for none. */
    const double *below;
    bool all;       /**< Every branch, not only the head's line. */
    uint64_t limit; /**< List at most this many, the newest. Default: all. */
} cairn_log_options;

/** List versions. Local, and as of this handle's last collective call; see cairn_refresh(). */
CAIRN_API cairn_status cairn_log(cairn_store *store, const cairn_log_options *options,
                                 cairn_history **history, cairn_error *error);

/** Describe the version that this handle last saved. Local. After an asynchronous save, call
 *  cairn_wait_for_save() first. CAIRN_NOT_FOUND: it has saved none.
 */
CAIRN_API cairn_status cairn_last_saved(cairn_store *store, cairn_version_info **version,
                                        cairn_error *error);

/** Read the catalog again, to see what other writers did. Collective. */
CAIRN_API cairn_status cairn_refresh(cairn_store *store, cairn_error *error);

/** Of one tensor in one version. A complex element counts as its two parts. */
typedef struct cairn_statistics {
    uint64_t nans;
    uint64_t infinities;
    double min; /**< `min` and `max` are over finite elements, and NaN if there are none. */
    double max;
    double norm; /**< L2, over finite elements. */
    bool bad;    /**< It has a NaN, or more infinities than in its first version. */
} cairn_statistics;

/** One rank's part of a per-rank tensor or value. */
typedef struct cairn_rank_part {
    int rank;
    const uint64_t *shape;
    uint64_t bytes;
} cairn_rank_part;

/** A saved tensor or value. A value is described as one axis of CAIRN_U8. */
typedef struct cairn_tensor_info {
    const char *name; /**< As saved. */
    const char *canonical;
    uint64_t version;
    uint64_t iteration;
    cairn_dtype dtype;
    int ndim;
    const uint64_t *shape; /**< For per-rank state, the first part's. */
    uint64_t bytes;        /**< For per-rank state, of all parts. */
    uint64_t shards;
    cairn_sharing sharing;
    bool is_value;
    uint32_t tag;
    const char *tied_to;                /**< The tensor whose bytes it shares, or NULL. */
    const cairn_statistics *statistics; /**< NULL unless it is a float type of 8 bits or more. */
    size_t part_count;                  /**< 0 unless it is per-rank state. */
    const cairn_rank_part *const *parts;
} cairn_tensor_info;

typedef struct cairn_listing {
    const cairn_version_info *version; /**< NULL where the tensors are not of one version. */
    size_t count;
    const cairn_tensor_info *const *items;
} cairn_listing;

/** List what a version holds, sorted by name, also after its data was pruned. To fetch any of
 *  it, load "@N" with `exact` and `peek` into buffers of the sizes given here.
 *
 *  Collective; reads no tensor data. "latest" falls back, with a warning, if its index is lost.
 */
CAIRN_API cairn_status cairn_inspect(cairn_store *store, const char *selector,
                                     cairn_listing **listing, cairn_error *error);

/** Follow one tensor, under any spelling of its name, along the head's line, newest first.
 *
 *  Collective; reads no tensor data. CAIRN_NOT_FOUND: no version there has it.
 */
CAIRN_API cairn_status cairn_trace(cairn_store *store, const char *name, cairn_listing **listing,
                                   cairn_error *error);

/** Find the first version on the head's line in which the tensor `name` (if NULL, any tensor)
 *  is bad, and list those that are. The listing is empty if there is no such version.
 *
 *  Collective; reads no tensor data.
 */
CAIRN_API cairn_status cairn_first_bad(cairn_store *store, const char *name,
                                       cairn_listing **listing, cairn_error *error);

typedef enum cairn_change_kind {
    CAIRN_UNCHANGED = 0,
    CAIRN_CHANGED = 1,
    CAIRN_ADDED = 2,
    CAIRN_REMOVED = 3,
    CAIRN_RESHAPED = 4,
    CAIRN_RETYPED = 5
} cairn_change_kind;

typedef struct cairn_change {
    cairn_change_kind kind;
    const cairn_tensor_info *before; /**< NULL if added. */
    const cairn_tensor_info *after;  /**< NULL if removed. */
    uint64_t elements; /**< When measured: elements (for packed dtypes, bytes) that differ. */
    double largest;    /**< When measured, for floats: the largest difference. Otherwise NaN. */
    double norm;       /**< When measured, for floats: the difference's L2 norm. Otherwise NaN. */
} cairn_change;

typedef struct cairn_changes {
    const cairn_version_info *before;
    const cairn_version_info *after;
    size_t count;
    const cairn_change *const *items; /**< Sorted by canonical name. */
} cairn_changes;

typedef struct cairn_diff_options {
    size_t size;
    bool measure; /**< Also find the size of each change. */
} cairn_diff_options;

/** Compare two versions by canonical name and by bytes, whatever their shardings. Collective;
 *  reads tensor data, in bounded memory.
 */
CAIRN_API cairn_status cairn_diff(cairn_store *store, const char *before, const char *after,
                                  const cairn_diff_options *options, cairn_changes **changes,
                                  cairn_error *error);

typedef struct cairn_store_info {
    const char *id;     /**< In hexadecimal; NULL until the store is first changed. */
    int rank;           /**< This handle's rank. */
    int ranks;          /**< The number of ranks in its group. */
    uint64_t head;      /**< 0 if there is no version. */
    size_t directories; /**< How many directories the store has. */
    size_t visible;     /**< How many of them some rank can see. */
    const char *rules;  /**< The rewrite table in force, as text. */
    const cairn_retention *retention;
    uint64_t bytes_read; /**< Chunk bytes that this handle has read from files. */
    uint64_t bytes_sent; /**< Bytes of every kind that it has given to and got from its group. */
    uint64_t bytes_received;
    const cairn_retention *archive_retention;
    bool is_archive; /**< The store is an archive, opened alone. */
} cairn_store_info;

/** The part of cairn_get_status() that is local, as of this handle's last collective call. */
CAIRN_API cairn_status cairn_describe(cairn_store *store, cairn_store_info **info,
                                      cairn_error *error);

/** A process that has the store open for writing. */
typedef struct cairn_writer {
    const char *host;
    uint64_t process;
    bool is_job; /**< It moves the head, unlike a repair or a detached save. */
} cairn_writer;

/** The space of one visible directory. */
typedef struct cairn_disk {
    const char *path;
    const char *host;
    uint64_t used_bytes;
    uint64_t free_bytes; /**< UINT64_MAX if that is unknown, as in a bucket. */
} cairn_disk;

/** A version whose data is kept. The archive counts as one more directory and one more domain. */
typedef struct cairn_kept_version {
    const cairn_version_info *version;
    unsigned visible_copies; /**< Visible directories that hold the least copied part of it. */
    int losses;        /**< Directories that can be lost, whichever they are. -1 if it is lost. */
    int domain_losses; /**< The same for failure domains. */
    bool is_short;     /**< It has fewer copies than it should. */
} cairn_kept_version;

typedef struct cairn_store_status {
    const cairn_store_info *info; /**< What cairn_describe() gives. */
    uint64_t versions;            /**< On all branches, pruned ones too. */
    /** NULL if there is no version, as are the next two. */
    const cairn_version_info *head_version;
    const cairn_version_info *last_saved; /**< The newest that is not detached. */
    const char *saved_on; /**< The host of its rank 0, or NULL if that is unknown. */
    bool has_archive;
    const cairn_version_info *last_archived; /**< The newest on the head's line, or NULL. */
    uint64_t iterations_behind;              /**< How far that is behind the head. */
    double seconds_behind;
    uint64_t used_bytes; /**< In all visible directories. */
    size_t writer_count;
    const cairn_writer *const *writers;
    size_t disk_count;
    const cairn_disk *const *disks;
    size_t kept_count;
    const cairn_kept_version *const *kept; /**< Newest first. */
} cairn_store_status;

/** Find out who writes to the store, how safe its versions are, and what space it takes.
 *  Collective. Takes no lock, and looks only at which files are there; cairn_verify() reads them.
 */
CAIRN_API cairn_status cairn_get_status(cairn_store *store, cairn_store_status **status,
                                        cairn_error *error);

/** Hold a version, to read it in several calls beside a job that prunes. Until cairn_release() or
 *  cairn_close(), this handle can load it as "id:ID" even if it is pruned or thinned. Collective.
 *
 *  A hold has no effect where the store cannot be written to, if no job that has saved has it open
 *  yet, or if the disk is too full for the next save. A load then fails with CAIRN_NOT_FOUND.
 */
CAIRN_API cairn_status cairn_hold(cairn_store *store, const char *selector,
                                  cairn_version_info **version, cairn_error *error);

/** End one hold of the version with that id, if there is one. Local, but every rank must do it. */
CAIRN_API void cairn_release(cairn_store *store, const char *id);

/* ---- Editing history (collective, with matching arguments; durable on return) ---------------- */

/** Tag a version, which keeps its data. A tag starts with a letter, has no colon or white space
 *  and is not "latest" or "clean". CAIRN_CONFLICT: another version has it, and `move` is false.
 */
CAIRN_API cairn_status cairn_tag(cairn_store *store, const char *selector, const char *tag,
                                 bool move, cairn_error *error);

CAIRN_API cairn_status cairn_untag(cairn_store *store, const char *tag, cairn_error *error);

/** Replace a version's note. NULL removes it. */
CAIRN_API cairn_status cairn_note(cairn_store *store, const char *selector, const char *note,
                                  cairn_error *error);

/** Another name for cairn_note(). */
CAIRN_API cairn_status cairn_annotate(cairn_store *store, const char *selector, const char *note,
                                      cairn_error *error);

/** Add rank 0's metrics to a version, in place of any with the same names. They count at once for
 *  "min:", "max:" and `keep_best`. Every directory of the store must be visible.
 */
CAIRN_API cairn_status cairn_set_metrics(cairn_store *store, const char *selector,
                                         const cairn_metric *metrics, size_t count,
                                         cairn_error *error);

typedef struct cairn_prune_options {
    size_t size;
    const cairn_retention *retention; /**< Default: the one in force. */
    bool remember;                    /**< Keep it in the store, to apply after every save. */
    bool dry_run;
} cairn_prune_options;

typedef struct cairn_verdict {
    const cairn_version_info *version; /**< As it was before the prune or drop. */
    bool kept;
    const char *reason;
    bool thins; /**< It is kept, but only with the names of `thin_to`. */
    /** If it is not kept: the newest kept version that needs some of its files, for unchanged
     * chunks or as the base of deltas, or 0. Those files stay. */
    uint64_t needed_by;
} cairn_verdict;

typedef struct cairn_verdicts {
    size_t count;
    const cairn_verdict *const *items; /**< For each version that had data, newest first. */
    uint64_t held_versions; /**< Pruned versions, earlier ones too, of which files stay for that
                               reason. */
    uint64_t held_bytes;    /**< Of those files, counting one copy. */
} cairn_verdicts;

/** Apply retention now and delete all that no version needs, leftovers of killed saves too.
 *  Works on a full disk. `verdicts` may be NULL.
 *  CAIRN_DAMAGED: the head, which is read before anything is deleted, has no sound copy.
 */
CAIRN_API cairn_status cairn_prune(cairn_store *store, const cairn_prune_options *options,
                                   cairn_verdicts **verdicts, cairn_error *error);

typedef struct cairn_drop_options {
    size_t size;
    bool branch; /**< Also all that descends from it, and its ancestors that lead nowhere else. */
    bool dry_run;
} cairn_drop_options;

/** Delete a version's data, whatever retention says, also in the archive. Its metrics and
 *  statistics stay. Every directory of the store must be visible. `verdicts` may be NULL.
 *  CAIRN_INVALID: it is the head, is tagged, or is the last that a job could resume from; or,
 *  with `branch`, it is on the head's line. CAIRN_DAMAGED: as for cairn_prune().
 */
CAIRN_API cairn_status cairn_drop(cairn_store *store, const char *selector,
                                  const cairn_drop_options *options, cairn_verdicts **verdicts,
                                  cairn_error *error);

/** Replace the store's rewrite table; NULL restores the default. One rule a line, matching whole
 *  dot-separated parts, and `#` starts a comment:
 *
 *      drop    _orig_mod                 first: wherever the part stands, except last
 *      prefix  model.encoder  encoder    then the longest prefix that matches, once
 *
 *  A lone `.` is the empty prefix. The default table drops module, _orig_mod,
 *  _fsdp_wrapped_module and _checkpoint_wrapped_module.
 */
CAIRN_API cairn_status cairn_set_rules(cairn_store *store, const char *rules, cairn_error *error);

/** The name that a load matches `name` by. For a saved name, pass the load's options, so that
 *  their `renames` apply; for a wanted name, pass them without. Local. Free the result with
 *  cairn_free().
 */
CAIRN_API cairn_status cairn_canonical_name(cairn_store *store, const char *name,
                                            const cairn_load_options *options, char **canonical,
                                            cairn_error *error);

/* ---- Verifying, repairing and archiving (collective, with matching arguments) ---------------- */

typedef enum cairn_fault_kind {
    CAIRN_FAULT_DAMAGED = 0, /**< A file fails its checks. */
    CAIRN_FAULT_SHORT = 1,   /**< A version has fewer sound copies than it was saved with. */
    CAIRN_FAULT_LOST = 2     /**< A part of a version has no sound copy in a visible directory. */
} cairn_fault_kind;

typedef struct cairn_fault {
    cairn_fault_kind kind;
    uint64_t version;    /**< The newest version that it affects; 0 for a catalog. */
    const char *tensor;  /**< Or NULL. */
    const char *file;    /**< Or NULL. */
    int rank;            /**< A rank that sees the file, or -1. */
    const char *message; /**< All of the above, as one line. */
} cairn_fault;

typedef struct cairn_health {
    uint64_t versions; /**< How many versions, files and bytes were checked. */
    uint64_t files;
    uint64_t bytes;
    uint64_t restored; /**< Files that a repair wrote. */
    size_t count;
    const cairn_fault *const *items; /**< After a repair, those that remain. */
} cairn_health;

/** Read and check every copy of one version or, if `selector` is NULL, of everything.
 *
 *  CAIRN_DAMAGED: there are faults. `health`, which may be NULL, lists them even then.
 */
CAIRN_API cairn_status cairn_verify(cairn_store *store, const char *selector, cairn_health **health,
                                    cairn_error *error);

/** Replace damaged files from sound copies, restore redundancy, and make the visible directories
 *  the store's. Deletes no data.
 *
 *  Where histories have diverged, `keep` is the directory whose head stays (its path, or "id:ID"
 *  as the error gives it), and the other histories' versions become branches. A rank that does
 *  not see it may pass NULL.
 *  CAIRN_DAMAGED: faults remain. `health`, which may be NULL, lists them even then.
 */
CAIRN_API cairn_status cairn_repair(cairn_store *store, const char *keep, cairn_health **health,
                                    cairn_error *error);

/** Shrink the store: copy what the `leaving` directories hold to the others, and take them off its
 *  list. They may then be deleted; Cairn deletes nothing in them. A later save that sees one brings
 *  it back. Reads every copy first, and fails with CAIRN_DAMAGED if one that leaves is the damaged
 *  last copy of a file.
 *
 *  A name is a path as this rank sees it, or "host:NAME" for all of a host's directories. Ranks may
 *  pass different names, or none.
 */
CAIRN_API cairn_status cairn_drain(cairn_store *store, const char *const *leaving, size_t count,
                                   cairn_error *error);

/** Copy one version or, if `selector` is NULL, all that have data, into the directory or bucket
 *  that rank 0 names as `path`, which is then an ordinary store. Copies only what it lacks, checks
 *  every byte, and is safe to interrupt. The whole history goes along, and there "latest" means the
 *  newest version on the head's line that it holds. A partial version takes the last full one
 * along.
 */
CAIRN_API cairn_status cairn_archive(cairn_store *store, const char *selector, const char *path,
                                     cairn_error *error);

/* ---- Groups of ranks (MPI programs need only cairn_mpi.h) ------------------------------------ */

typedef struct cairn_message {
    int peer; /**< Never the rank itself. */
    void *data;
    size_t length; /**< From 1 to 2^30. */
} cairn_message;

/** How ranks reach each other, on a channel that nothing else uses. Each function returns
 *  CAIRN_OK, CAIRN_TIMEOUT once `timeout` seconds have passed, or CAIRN_DISCONNECTED, and does
 *  not touch its buffers afterwards. After a failure only `release` is called.
 */
typedef struct cairn_group {
    size_t size;
    void *context;
    int rank;
    int ranks;
    /** Put every rank's `length` bytes (at most 64) into `all`, in rank order. */
    cairn_status (*all_gather)(void *context, const void *mine, void *all, size_t length,
                               double timeout);
    /** Send and receive all these at once. A list names a peer at most once, the two ends agree
     *  on each length, and messages between two ranks arrive in order. */
    cairn_status (*exchange)(void *context, const cairn_message *sends, size_t send_count,
                             const cairn_message *receives, size_t receive_count, double timeout);
    /** Called once, when the store closes or fails to open. May be NULL. */
    void (*release)(void *context);
    /** The functions may be called from another thread, while the caller's does other work. */
    bool any_thread;
    /** A warning for this rank's cairn_next_warning(), about how the job was launched, or NULL. */
    const char *warning;
} cairn_group;

/** Like cairn_open(), for a group. Collective. Each rank names its own directory; ranks may
 *  share one, and need not have the one they had before.
 */
CAIRN_API cairn_status cairn_open_group(const cairn_group *group, const char *path,
                                        const cairn_options *options, cairn_store **store,
                                        cairn_error *error);

/** Make one rank's failure everyone's. A rank that failed passes its status, with its message in
 *  `error`; all receive those of the lowest such rank. Collective.
 */
CAIRN_API cairn_status cairn_agree(cairn_store *store, cairn_status status, cairn_error *error);

/* ---- Preemption ------------------------------------------------------------------------------ */

/** Tells all ranks, at the same step, that any one of them got a signal or passed a deadline. */
typedef struct cairn_preemption cairn_preemption;

typedef struct cairn_preemption_options {
    size_t size;
    const int *signals; /**< To handle until it is closed, such as SIGTERM. Default: none. */
    size_t signal_count;
    double deadline; /**< Seconds since 1970, by this rank's clock. Default: none. */
    double timeout;  /**< Seconds to wait for another rank. Default: 1800. */
} cairn_preemption_options;

/** Begin to watch. `group` is NULL for one process. It must not be a store's, and needs no
 *  `exchange`. Local.
 */
CAIRN_API cairn_status cairn_preemption_open(const cairn_group *group,
                                             const cairn_preemption_options *options,
                                             cairn_preemption **preemption, cairn_error *error);

/** Set `due` to whether the job should save and stop now. Once true it stays true.
 *
 *  Collective: every rank asks equally often, usually once a step. Most calls send no message, and
 *  none waits for a save in the background. At a steady rate of steps the answer changes within a
 *  quarter of a second or one step, and at any rate within 32 calls.
 */
CAIRN_API cairn_status cairn_preemption_due(cairn_preemption *preemption, bool *due,
                                            cairn_error *error);

/** Act as if a signal had come. Local, and safe on any thread and in a signal handler. */
CAIRN_API void cairn_preemption_request(cairn_preemption *preemption);

/** Put back the earlier signal handlers, and release the group. NULL is allowed. */
CAIRN_API void cairn_preemption_close(cairn_preemption *preemption);

#ifdef __cplusplus
}
#endif

#endif
