// Where a conversation can be cut.
#include "support/check.h"
#include "text/chat_turns.h"

// Each letter is a message: system, developer, user, assistant or tool. Returns what each cut
// leaves, with a dot for a dropped message and a space after each cut.
static const char *cuts_of(const char *letters) {
    static const char initials[] = "sduat";
    static char drawn[256];
    brisk_chat *chat = brisk_chat_new();
    size_t count = strlen(letters);
    for (size_t i = 0; i < count; i++) {
        const char *role = chat_role_names[strchr(initials, letters[i]) - initials];
        assert_true(brisk_chat_add(chat, role, &(char){(char)i}, 1, NULL));
    }
    chat_turns turns;
    assert_true(chat_turns_init(&turns, chat, NULL));
    char *end = drawn;
    for (size_t cut = 0; cut < turns.cut_count; cut++, end += count + 1) {
        const brisk_chat *left = chat_turns_after_cut(&turns, cut);
        memset(end, '.', count);
        end[count] = ' ';
        for (size_t i = 0; i < left->count; i++)
            end[(size_t)left->messages[i].content.data[0]] = initials[left->messages[i].role];
    }
    *end = '\0';
    chat_turns_free(&turns);
    brisk_chat_free(chat);
    return drawn;
}

static void turns_go_whole_and_instructions_stay(void **state) {
    (void)state;
    assert_string_equal(cuts_of("su"), "");
    assert_string_equal(cuts_of("suauau"), "s..uau s....u ");
    assert_string_equal(cuts_of("uaduau"), "..duau ..d..u ");
    assert_string_equal(cuts_of("sau"), "s.u ");
}

static void a_call_is_never_parted_from_its_results(void **state) {
    (void)state;
    assert_string_equal(cuts_of("uattauau"), ".....uau .......u ");
    assert_string_equal(cuts_of("uautau"), ".....u ");
    assert_string_equal(cuts_of("uatutau"), "......u ");
}

static void an_agent_keeps_its_task_and_loses_old_rounds(void **state) {
    (void)state;
    assert_string_equal(cuts_of("suatattat"), "su..attat su.....at ");
    assert_string_equal(cuts_of("uauatat"), "..uatat ..u..at ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turns_go_whole_and_instructions_stay),
        cmocka_unit_test(a_call_is_never_parted_from_its_results),
        cmocka_unit_test(an_agent_keeps_its_task_and_loses_old_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
