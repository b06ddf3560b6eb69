// What the unit tests share.
#include <assert.h>
#include <string.h>
#include <wasmill.h>

void test_values(void);
void test_packed(void);
void test_functions(void);

static inline bool is(wm_json value, const char *text) {
    return value.size == strlen(text) && memcmp(value.text, text, value.size) == 0;
}

static inline bool has_failed_with(const char *words) {
    const char *message = wm_take_failure();
    return message && strstr(message, words);
}
