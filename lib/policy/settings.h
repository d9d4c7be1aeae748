/*
 * A sandbox's settings. One table defines each as a flag, as a key of the policy file
 * and as an annotation. They are layered in that order of trust:
 *
 *	defaults < policy file < flags, and then annotations, which can only tighten.
 *
 * A program parses its command line into a zeroed struct, through settings_options,
 * and then calls settings_resolve.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/option.h"
#include "base/strv.h"
#include "policy/limits.h"

#define SETTINGS_DEFAULT_POLICY "/etc/picket/policy.json"
#define SETTINGS_ANNOTATION_PREFIX "io.picket."

/* Each enum follows the order of its flag's choices. */
enum link_kind {
	LINK_AUTO,
	LINK_PACKET,
	LINK_RELAY
};
enum audit_detail {
	AUDIT_DETAIL_ALL,
	AUDIT_DETAIL_EFFECTS
};
enum overlay_kind {
	OVERLAY_NONE,
	OVERLAY_MEMORY,
	OVERLAY_DISK,
	OVERLAY_AUTO /* only until a container is created */
};
enum platform_choice {
	PLATFORM_CHOICE_AUTO,
	PLATFORM_CHOICE_NOTIFY,
	PLATFORM_CHOICE_PTRACE
};
enum mailbox_choice {
	MAILBOX_CHOICE_ON,
	MAILBOX_CHOICE_OFF
};

struct settings {
	struct strv allow, deny; /* egress rules, as text, with their named sets spelled out */
	struct strv grantable;
	char *dns;
	enum link_kind link;
	char *proxy; /* may hold a password */
	struct strv no_proxy;
	char *ask;
	uint64_t ask_timeout; /* nanoseconds; 0: the default */
	struct strv socket; /* once resolved, the host's paths have no links in them */
	struct strv publish;
	struct strv secret;
	struct strv ca;
	char *audit; /* NULL: off */
	enum audit_detail audit_level;
	char *audit_key;
	uint64_t audit_max; /* bytes; 0: the room that is left on its file system */
	uint64_t audit_rotate; /* bytes; 0: never */
	uint64_t timeout; /* nanoseconds; 0: none */
	uint64_t bandwidth; /* bytes a second; 0: no limit */
	uint64_t disk; /* bytes; 0: half of the memory limit, or of what the host has */
	uint64_t memory, cpus, pids; /* see limits.h */
	enum overlay_kind overlay;
	struct strv deny_path;
	struct strv deny_exec;
	struct strv deny_syscall;
	enum platform_choice platform;
	enum mailbox_choice mailbox;

	/* The rest are no keys of the file. */
	char *policy; /* --policy */
	struct strv masks; /* host paths that an earlier sandbox hid, and so this one must */
	struct {
		bool wanted; /* bound memory and pids where nothing else does, if a cgroup can */
		bool memory, pids; /* which of the config's limits came about so */
	} defaults;
	struct strv flags; /* NAME=TEXT for each, as it was typed */
	uint32_t given; /* a bit for each row that a flag or the file has set */
};

/* The flags: use { settings_options, &settings } as an option_group. */
extern const struct option_spec settings_options[];

/*
 * Puts the policy file and the defaults under the flags in `settings`, and checks each
 * value. `overlay` is the calling program's default.
 */
int settings_resolve(struct settings *settings, enum overlay_kind overlay, struct error *error);

/* Does what the flag --NAME does. */
int settings_set(struct settings *settings, const char *name, const char *text,
		 struct error *error);

/* The part of settings_resolve that reads a parsed policy file. */
struct json;
int settings_read_policy(struct settings *settings, const struct json *root);

/*
 * Applies one annotation of a container. Keys outside SETTINGS_ANNOTATION_PREFIX are
 * ignored. Fails with -EPERM, naming the setting that would permit it, if it asks for more.
 */
int settings_annotate(struct settings *settings, const char *key, const char *value,
		      struct error *error);

/* Whether the command line has --NAME. */
bool settings_has_flag(const struct settings *settings, const char *name);

/* A *restriction* is a setting that takes something from guests, or watches them. It grants
 * nothing, so it can pass from one sandbox to the next. */
bool settings_is_restriction(const char *name);

/* Appends NAME=TEXT for each restriction that is in force. */
int settings_list_restrictions(const struct settings *settings, struct strv *entries);

/* Puts such entries under the settings. A list grows, and a flag stays. Against the policy file,
 * the tighter value wins. */
int settings_inherit(struct settings *settings, const struct strv *entries, struct error *error);

/* Writes the restrictions that are in force, as members of a policy file. */
struct json_writer;
void settings_write_restrictions(const struct settings *settings, struct json_writer *writer);

/* Returns the settings as one line in the policy file's format, for the caller to free. */
char *settings_to_json(const struct settings *settings);

void settings_fini(struct settings *settings);
