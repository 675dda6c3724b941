#include "save/extra_slot.h"

#include "model/thinning.h"
#include "save/write.h"

struct part {
    struct write_job *job;
    struct workload workload; /* Copies of its tasks. */
    bool borrows;
};

static void add_task(struct part *part, const struct chunk_task *task) {
    put_bytes(&part->workload.tasks, task, sizeof *task);
    part->workload.stored_bytes += task->stores ? task->size : 0;
    part->workload.stored_count += task->stores;
    part->borrows |= task_borrows(task);
}

static cairn_status write_part(struct part *part, void (*release)(void *), void *context,
                               cairn_error *error) {
    struct write_job job = *part->job;
    job.workload = &part->workload;
    job.release = release;
    job.context = context;
    cairn_status status = buffer_status(&part->workload.tasks, error);
    if (status == CAIRN_OK) status = write_segments(&job, error);
    part->job->bundle = job.bundle;
    part->job->file_bytes = job.file_bytes;
    return status;
}

cairn_status write_both_slots(const struct layout *layout, struct write_job *own,
                              struct write_job *extra, cairn_error *error) {
    struct part parts[] = {{.job = own}, {.job = extra}};
    struct chunk_task *tasks = workload_tasks(own->workload);
    size_t count = workload_count(own->workload);
    for (size_t i = 0; i < count; i++)
        add_task(&parts[tensor_is_extra(layout, tasks[i].local->tensor)], &tasks[i]);

    /* The caller gets its tensors back as early as possible. */
    struct part *first = parts[0].borrows ? &parts[0] : &parts[1];
    struct part *second = parts[0].borrows ? &parts[1] : &parts[0];
    cairn_status status =
        write_part(first, second->borrows ? NULL : own->release, own->context, error);
    if (status == CAIRN_OK)
        status = write_part(second, second->borrows ? own->release : NULL, own->context, error);

    size_t taken[] = {0, 0};
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        size_t part = tensor_is_extra(layout, tasks[i].local->tensor);
        tasks[i] = workload_tasks(&parts[part].workload)[taken[part]++];
    }
    workload_free(&parts[0].workload);
    workload_free(&parts[1].workload);
    return status;
}
