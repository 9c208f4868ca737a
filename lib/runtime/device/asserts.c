#include "runtime/device/asserts.h"

#include <cuda.h>
#include <signal.h>
#include <unistd.h>

/* A listener is an aligned address, with these in its low bits. */
enum { DEFAULT_STREAM = 1, PER_THREAD_STREAM = 2, CAPTURE = 4 };
/* Holders that are no listener. A search goes on past a released mailbox. */
enum { NEVER_HELD = 0, RELEASED = 1, GRAPH = 2 };

/* Zero until the thread queues work. Its address names the thread. */
static _Thread_local _Alignas(8) pid_t this_thread;

void ct_note_queued_work(void)
{
    if (!this_thread)
        this_thread = gettid();
}

ct_listener ct_listener_of(cutile_stream stream)
{
    if (!stream || stream == CU_STREAM_LEGACY)
        return (ct_listener)&this_thread | DEFAULT_STREAM;
    return stream == CU_STREAM_PER_THREAD ? (ct_listener)&this_thread | PER_THREAD_STREAM
                                          : (ct_listener)stream;
}

void ct_init_asserts(ct_asserts *asserts)
{
    pthread_mutex_init(&asserts->lock, NULL);
}

void ct_destroy_asserts(ct_asserts *asserts)
{
    for (int i = 0; i < CT_MAILBOXES; i++)
        cutile_error_destroy(asserts->mailboxes[i].unheard);
    pthread_mutex_destroy(&asserts->lock);
}

/* The mailbox to try at each step of a search; never the common one. */
static int probe(ct_listener holder, int step)
{
    return 1 + (int)(((holder * UINT64_C(0x9e3779b97f4a7c15) >> 40) + (unsigned)step) %
                     (CT_MAILBOXES - 1));
}

static int find(const ct_asserts *asserts, ct_listener holder)
{
    for (int step = 0; step < CT_MAILBOXES - 1; step++) {
        ct_listener found = asserts->mailboxes[probe(holder, step)].holder;
        if (found == holder)
            return probe(holder, step);
        if (found == NEVER_HELD)
            break;
    }
    return CT_COMMON_MAILBOX;
}

/* Two threads may both take one for the same stream, which does no harm. */
static int take(ct_asserts *asserts, ct_listener holder)
{
    for (int step = 0; step < CT_MAILBOXES - 1; step++) {
        ct_mailbox *mailbox = &asserts->mailboxes[probe(holder, step)];
        ct_listener found = mailbox->holder;
        if (found <= RELEASED && atomic_compare_exchange_strong(&mailbox->holder, &found, holder))
            return probe(holder, step);
    }
    return CT_COMMON_MAILBOX;
}

void ct_address_mailbox(ct_asserts *asserts, int mailbox, cutile_stream stream)
{
    ct_note_queued_work();
    atomic_store_explicit(&asserts->mailboxes[mailbox].thread, this_thread, memory_order_relaxed);
    atomic_store_explicit(&asserts->mailboxes[mailbox].listener, ct_listener_of(stream),
                          memory_order_release);
}

int ct_mailbox_for(ct_asserts *asserts, cutile_stream stream, bool is_capturing)
{
    ct_listener listener = ct_listener_of(stream);
    if (is_capturing)
        return find(asserts, listener | CAPTURE);
    int mailbox = find(asserts, listener);
    if (mailbox == CT_COMMON_MAILBOX)
        mailbox = take(asserts, listener);
    ct_address_mailbox(asserts, mailbox, stream);
    return mailbox;
}

void ct_begin_graph_mailbox(ct_asserts *asserts, cutile_stream stream)
{
    (void)take(asserts, ct_listener_of(stream) | CAPTURE);
}

int ct_end_graph_mailbox(ct_asserts *asserts, cutile_stream stream)
{
    int mailbox = find(asserts, ct_listener_of(stream) | CAPTURE);
    asserts->mailboxes[mailbox].holder = GRAPH;
    return mailbox;
}

void ct_release_mailbox(ct_asserts *asserts, int mailbox)
{
    asserts->mailboxes[mailbox].holder = RELEASED;
}

/* Call with the lock held. A mailbox keeps its first failure. */
static void post(ct_asserts *asserts, int mailbox, const ct_source *source, uint32_t failed_at)
{
    cutile_error **unheard = &asserts->mailboxes[mailbox].unheard;
    if (!failed_at || *unheard)
        return;
    ct_loc loc = {failed_at - 1, 1}, within = loc;
    const ct_source *file = ct_file_at(source, &within);
    if (within.offset >= file->length)
        loc = (ct_loc){0};
    (void)ct_error_at(unheard, CUTILE_ASSERT_FAILED, source, loc, "assert failed");
    asserts->unheard_count++;
}

/* Call with the lock held. */
static void collect(ct_asserts *asserts, int mailbox, const ct_assert_watch *watch)
{
    uint32_t *failed_at = &watch->records[mailbox].failed_at;
    if (__atomic_load_n(failed_at, __ATOMIC_RELAXED))
        post(asserts, mailbox, watch->source, __atomic_exchange_n(failed_at, 0, __ATOMIC_RELAXED));
}

void ct_post_failure(ct_asserts *asserts, cutile_stream stream, const ct_source *source,
                     ct_status_record record)
{
    pthread_mutex_lock(&asserts->lock);
    post(asserts, ct_mailbox_for(asserts, stream, false), source, record.failed_at);
    pthread_mutex_unlock(&asserts->lock);
}

void ct_watch_asserts(ct_asserts *asserts, ct_assert_watch *watch)
{
    pthread_mutex_lock(&asserts->lock);
    watch->next = asserts->watches;
    asserts->watches = watch;
    pthread_mutex_unlock(&asserts->lock);
}

void ct_unwatch_asserts(ct_asserts *asserts, ct_assert_watch *watch)
{
    pthread_mutex_lock(&asserts->lock);
    ct_assert_watch **link = &asserts->watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    for (int i = 0; i < CT_MAILBOXES; i++)
        collect(asserts, i, watch);
    pthread_mutex_unlock(&asserts->lock);
}

/* Call with the lock held. */
static cutile_error *unheard_in(ct_asserts *asserts, int mailbox)
{
    for (const ct_assert_watch *watch = asserts->watches; watch; watch = watch->next)
        collect(asserts, mailbox, watch);
    return asserts->mailboxes[mailbox].unheard;
}

static void empty(ct_asserts *asserts, int mailbox)
{
    asserts->mailboxes[mailbox].unheard = NULL;
    asserts->unheard_count--;
}

bool ct_has_mailbox(const ct_asserts *asserts, cutile_stream stream)
{
    for (int i = 1; i < CT_MAILBOXES; i++)
        if (asserts->mailboxes[i].listener == ct_listener_of(stream))
            return true;
    return false;
}

void ct_forget_stream(ct_asserts *asserts, cutile_stream stream)
{
    pthread_mutex_lock(&asserts->lock);
    for (int i = 1; i < CT_MAILBOXES; i++) {
        ct_listener listener = ct_listener_of(stream);
        if (asserts->mailboxes[i].listener != listener)
            continue;
        if (unheard_in(asserts, i)) {
            cutile_error_destroy(asserts->mailboxes[i].unheard);
            empty(asserts, i);
        }
        asserts->mailboxes[i].listener = 0;
        atomic_compare_exchange_strong(&asserts->mailboxes[i].holder, &listener, RELEASED);
    }
    pthread_mutex_unlock(&asserts->lock);
}

static bool has_ended(pid_t thread)
{
    return tgkill(getpid(), thread, 0) != 0;
}

/* Call with the lock held. */
static bool has_news_for(ct_asserts *asserts, int mailbox, ct_listener waiter)
{
    ct_listener listener =
        atomic_load_explicit(&asserts->mailboxes[mailbox].listener, memory_order_acquire);
    if (mailbox == CT_COMMON_MAILBOX || listener == waiter)
        return unheard_in(asserts, mailbox);
    return (listener & waiter & DEFAULT_STREAM) && unheard_in(asserts, mailbox) &&
           (!this_thread || has_ended(asserts->mailboxes[mailbox].thread));
}

cutile_status ct_report_asserts(ct_asserts *asserts, ct_listener listener, cutile_error **error)
{
    cutile_error *first = NULL;
    pthread_mutex_lock(&asserts->lock);
    for (int i = 0; i < CT_MAILBOXES && (asserts->watches || asserts->unheard_count); i++) {
        if (!has_news_for(asserts, i, listener))
            continue;
        if (first)
            cutile_error_destroy(asserts->mailboxes[i].unheard);
        else
            first = asserts->mailboxes[i].unheard;
        empty(asserts, i);
    }
    pthread_mutex_unlock(&asserts->lock);
    return ct_pass_error(first, error);
}
