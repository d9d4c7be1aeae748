/* The spellings of counts, ids, sizes, rates and durations. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/option.h"
#include "base/spelling.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Digits of a fraction past this precision are dropped, which keeps the sums in range. */
#define FRACTION_SCALE_MAX 1000000000000000000ULL

struct unit {
	const char *names; /* separated by spaces; case does not matter */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "B", 1 },
	{ "K KB Ki KiB", 1ULL << 10 },
	{ "M MB Mi MiB", 1ULL << 20 },
	{ "G GB Gi GiB", 1ULL << 30 },
	{ "T TB Ti TiB", 1ULL << 40 },
	{ 0 },
};

/* As networks count them, in powers of ten. */
static const struct unit bit_units[] = {
	{ "b bit bits bps", 1 },
	{ "Kb Kbit Kbits Kbps", 1000 },
	{ "Mb Mbit Mbits Mbps", 1000ULL * 1000 },
	{ "Gb Gbit Gbits Gbps", 1000ULL * 1000 * 1000 },
	{ "Kib Kibit", 1ULL << 10 },
	{ "Mib Mibit", 1ULL << 20 },
	{ "Gib Gibit", 1ULL << 30 },
	{ 0 },
};

static const struct unit duration_units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_SECOND },
	{ "m min mins minute minutes", NS_PER_SECOND * 60 },
	{ "h hr hour hours", NS_PER_SECOND * 60 * 60 },
	{ "d day days", NS_PER_SECOND * 60 * 60 * 24 },
	{ 0 },
};

/* Reads a unit's name and returns its factor; `bare` if there is no name, 0 for a wrong one. */
static uint64_t unit_take(const char **text, const struct unit *units, uint64_t bare)
{
	const char *name = *text + strspn(*text, " ");
	size_t length = strspn(name, LETTERS);

	*text = name + length + strspn(name + length, " ");
	if (length == 0)
		return bare;
	for (; units->names; units++) {
		if (spelling_index(units->names, ' ', name, length) >= 0)
			return units->factor;
	}
	return 0;
}

/* Reads one term, such as "1.5G", and adds it to `total`. */
static int term_take(const char **text, const struct unit *units, uint64_t bare, uint64_t *total)
{
	const char *at = *text + strspn(*text, " ");
	uint64_t whole = 0, fraction = 0, scale = 1;

	if (!isdigit((unsigned char)at[*at == '.']))
		return -EINVAL;
	for (; isdigit((unsigned char)*at); at++) {
		if (__builtin_mul_overflow(whole, DECIMAL, &whole) ||
		    __builtin_add_overflow(whole, *at - '0', &whole))
			return -ERANGE;
	}
	for (at += *at == '.'; isdigit((unsigned char)*at); at++) {
		if (scale < FRACTION_SCALE_MAX) {
			fraction = fraction * DECIMAL + (*at - '0');
			scale *= DECIMAL;
		}
	}

	unsigned __int128 factor = unit_take(&at, units, bare);
	unsigned __int128 value = whole * factor + fraction * factor / scale;

	/* An amount that rounds to nothing must not come to mean "no limit". */
	if (factor == 0 || (value == 0 && fraction != 0))
		return -EINVAL;
	if (value + *total > INT64_MAX)
		return -ERANGE;
	*total += value;
	*text = at;
	return 0;
}

/* Appends the right name of a unit that is nearest to `typed`, or else `typed`. */
static void unit_correct(struct buffer *out, const char *typed, size_t length,
			 const struct unit *units)
{
	AUTO(free) char *word = strndup(typed, length);
	struct spelling guess = { .typed = word ?: "" };

	for (; units->names; units++)
		spelling_consider_all(&guess, units->names, ' ');
	buffer_add_text(out, guess.nearest[0] ? guess.nearest : guess.typed);
}

/* Appends `text` with its units respelled, a point for a comma, and no "/s" at its end. */
static void amount_correct(struct buffer *out, const char *text, const struct unit *units)
{
	while (*text && strcmp(text, "/s") != 0) {
		size_t letters = strspn(text, LETTERS);
		/* In 1,024 the comma is no decimal point. */
		bool is_point = *text == ',' && strspn(text + 1, DIGITS) < strlen("024");

		if (letters)
			unit_correct(out, text, letters, units);
		else
			buffer_add(out, is_point ? "." : text, 1);
		text += MAX(letters, 1);
	}
}

static int size_read(const char *text, uint64_t *total)
{
	int status = term_take(&text, size_units, 1, total);

	return status == 0 && *text ? -EINVAL : status;
}

static int bits_read(const char *text, uint64_t *total)
{
	int status = term_take(&text, bit_units, 1, total);

	if (status == 0 && (*text || (*total && *total < CHAR_BIT)))
		return -EINVAL;
	*total /= CHAR_BIT;
	return status;
}

static int duration_read(const char *text, uint64_t *total)
{
	uint64_t bare = text[strspn(text, DIGITS ". ")] ? 0 : NS_PER_SECOND;
	int status;

	do {
		status = term_take(&text, duration_units, bare, total);
		bare = 0;
	} while (status == 0 && *text);
	return status;
}

struct quantity {
	const char *noun, *excess, *examples;
	const struct unit *units;
	int (*read)(const char *text, uint64_t *total);
};

static int quantity_parse(const struct quantity *quantity, const char *text, uint64_t *value,
			  struct error *error)
{
	AUTO(buffer_fini) struct buffer meant = { 0 };
	uint64_t total = 0;
	int status = quantity->read(text, &total);

	if (status == 0) {
		*value = total;
		return 0;
	}
	if (status == -ERANGE)
		return error_set(error, status, "%s is too %s", text, quantity->excess);

	amount_correct(&meant, text, quantity->units);
	if (meant.size && quantity->read(meant.data, &total) == 0)
		return error_set(error, status, "\"%s\" is not a %s; did you mean %s?", text,
				 quantity->noun, meant.data);
	return error_set(error, status, "\"%s\" is not a %s; write it like %s", text,
			 quantity->noun, quantity->examples);
}

int count_parse(const char *text, uint64_t *count, struct error *error)
{
	if (!*text || text[strspn(text, DIGITS)])
		return error_set(error, -EINVAL, "\"%s\" is not a whole number", text);
	errno = 0;

	uint64_t value = strtoull(text, NULL, DECIMAL);

	if (errno)
		return error_set(error, -ERANGE, "%s is too large", text);
	*count = value;
	return 0;
}

int id_parse(const char *text, uint32_t *id, struct error *error)
{
	uint64_t value;
	int status = count_parse(text, &value, error);

	if (status == 0 && value >= UINT32_MAX)
		return error_set(error, -ERANGE, "%s is too large for an id", text);
	if (status == 0)
		*id = (uint32_t)value;
	return status;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
	static const struct quantity size = { "size", "large", "4096, 512K, 64M or 1.5G",
					      size_units, size_read };

	return quantity_parse(&size, text, bytes, error);
}

static void suffix_drop(char *text, const char *suffix)
{
	size_t length = strlen(text);

	if (length > strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0)
		text[length - strlen(suffix)] = '\0';
}

/* Here case matters: B is bytes and b is bits. Whoever wrote "mb" may have meant either. */
int rate_parse(const char *text, uint64_t *bytes_a_second, struct error *error)
{
	static const char examples[] = "10M or 10MB/s for bytes, or 80Mbit for bits";
	static const struct quantity bytes = { "rate", "large", examples, size_units, size_read };
	static const struct quantity bits = { "rate", "large", examples, bit_units, bits_read };
	AUTO(free) char *amount = strdup(text);

	if (!amount)
		return error_set(error, -ENOMEM, "out of memory");
	suffix_drop(amount, "/s");

	int digits = (int)strcspn(amount, LETTERS);
	char *unit = amount + digits;

	if (islower((unsigned char)unit[0]) && strcmp(unit + 1, "b") == 0)
		return error_set(error, -EINVAL,
				 "\"%s\" could be bytes or bits; write %.*s%cB or %.*s%cbit", text,
				 digits, amount, toupper(*unit), digits, amount, toupper(*unit));
	if (strchr(unit, 'b') || strcasestr(unit, "bit"))
		return quantity_parse(&bits, amount, bytes_a_second, error);
	suffix_drop(unit, "ps");
	return quantity_parse(&bytes, amount, bytes_a_second, error);
}

int duration_parse(const char *text, uint64_t *nanoseconds, struct error *error)
{
	static const struct quantity duration = { "duration", "long", "250ms, 30s or 1h30m",
						  duration_units, duration_read };

	return quantity_parse(&duration, text, nanoseconds, error);
}
