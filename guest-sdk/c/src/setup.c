// Opening, declarations, and how every export ends.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guest.h"

wm_setup wmi_setup;

// malloc's alignment suits every type of the ABI.
EXPORT_AS("cabi_realloc") void *wmi_realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)align;
    return wmi_resize(old_size ? old : NULL, size);
}

wmi_answer *wmi_answer_with(void *items, size_t count) {
    static wmi_answer answer;
    char *failure = (char *)wm_take_failure();
    answer.is_error = failure != NULL;
    answer.list = failure ? (wmi_span){failure, strlen(failure)} : (wmi_span){items, count};
    wmi_report_metrics();
    wmi_free_values();
    return &answer;
}

wmi_answer *wmi_answer_json(wm_json value) {
    static wmi_buffer result;
    wmi_assign(&result, value);
    return wmi_answer_with(result.data, result.size);
}

// The host takes what was printed at the end of each call.
__attribute__((constructor)) static void print_by_line(void) { setvbuf(stdout, NULL, _IOLBF, 0); }

// A program's own definition replaces this one.
__attribute__((weak)) void wm_open(wm_setup *setup) {
    (void)setup;
    wm_fail(wmi_first_function ? "it defines no wm_open, so it has only functions: name it in an operator's "
                                 "`functions`, not in `component`"
                               : "it defines no wm_open");
}

EXPORT("lifecycle", "open") wmi_answer *wmi_open(void) {
    wmi_span config;
    wmi_host_config(&config);
    wmi_setup.config = wmi_copy(config.data, config.size, "config");
    free(config.data);
    wm_open(&wmi_setup);
    if (!wmi_setup.has_code) {
        wm_fail("wm_open must call wm_run_operator, wm_run_aggregate or wm_run_window_function");
    }
    wmi_keep_values();
    return wmi_answer_with(NULL, 0);
}

wm_json wm_config(const wm_setup *setup) { return setup->config; }

static void play(wm_setup *setup, wmi_role role) {
    setup->has_code = true;
    wmi_host_declare_role(role);
}

static void run_handlers(wm_setup *setup, wm_operator code, void (*on_batch)(const wm_batch *batch)) {
    setup->code = code;
    setup->on_batch = on_batch;
    play(setup, ROLE_OPERATOR);
    wmi_host_use_packed_values();
}

void wm_run_operator(wm_setup *setup, wm_operator code) {
    if (!code.on_record) wm_fail("the operator has no `on_record`");
    if (!code.save != !code.restore) wm_fail("the operator needs both `save` and `restore`, or neither");
    run_handlers(setup, code, NULL);
}

void wm_run_batch_operator(wm_setup *setup, wm_batch_operator code) {
    if (!code.on_batch) wm_fail("the operator has no `on_batch`");
    run_handlers(setup, (wm_operator){.on_timer = code.on_timer, .on_broadcast = code.on_broadcast},
                 code.on_batch);
}

void wm_run_aggregate(wm_setup *setup, wm_aggregate code) {
    if (!code.create || !code.add || !code.merge) wm_fail("the aggregate needs `create`, `add` and `merge`");
    setup->aggregate = code;
    play(setup, ROLE_AGGREGATE);
}

void wm_run_window_function(wm_setup *setup, void (*on_window)(wm_window *window)) {
    setup->on_window = on_window;
    play(setup, ROLE_WINDOW_FUNCTION);
}

wm_output wm_declare_output(wm_setup *setup, const char *name) {
    (void)setup;
    return (wm_output){wmi_host_declare_output(name, strlen(name))};
}

const char *wmi_keep_name(const char *name) {
    return memcpy(wmi_resize(NULL, strlen(name) + 1), name, strlen(name) + 1);
}

void *wmi_declare(wm_setup *setup, size_t size, const char *name, wmi_kind kind,
                  const wm_state_options *options) {
    wm_state_options given = options ? *options : (wm_state_options){0};
    wmi_state *state = memset(wmi_resize(NULL, size), 0, size);
    state->id = wmi_host_declare_state(name, strlen(name), kind);
    state->kind = kind;
    state->name = wmi_keep_name(name);
    state->migrate = given.migrate;
    state->older = setup->newest_state;
    setup->newest_state = state;
    if (given.ttl_ms < 0) wm_fail("the state `%s` has a negative `ttl_ms`", name);
    if (given.ttl_ms > 0) wmi_host_set_ttl(state->id, (uint64_t)given.ttl_ms, given.ttl_domain);
    wmi_host_set_version(state->id, given.version, given.migrate ? given.oldest : given.version);
    return state;
}

EXPORT("migration", "migrate")
wmi_answer *wmi_migrate(uint32_t id, uint32_t version, char *old, size_t size) {
    const wmi_state *state = wmi_setup.newest_state;
    while (state->id != id) state = state->older;
    wmi_answer *answer =
        wmi_answer_json(state->migrate((uint16_t)version, (wm_json){old, size, state->name}));
    free(old);
    return answer;
}
