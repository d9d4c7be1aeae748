#include "policy/zone.h"

#include <limits.h>

#include "base/macro.h"
#include "unit.h"

struct search {
	struct ip_address address;
	bool is_found;
};

static void compare(const struct ip_address *value, const struct ip_address *mask, void *context)
{
	struct search *search = context;
	bool agrees = true;

	for (size_t i = 0; i < sizeof(value->bytes); i++)
		agrees &= (search->address.bytes[i] & mask->bytes[i]) == value->bytes[i];
	search->is_found |= agrees;
}

static void check_agreement(const struct ip_address *address)
{
	struct search search = { .address = *address };
	char text[IP_TEXT_SIZE];

	zone_for_each_metadata(compare, &search);
	ck_assert_msg(search.is_found ==
			      (zone_of(&(struct zone_host){ 0 }, address) == ZONE_METADATA),
		      "%s", ip_format(address, text));
}

static void check_with_neighbours(const struct ip_address *value,
				  UNUSED const struct ip_address *mask, void *count)
{
	check_agreement(value);
	for (unsigned bit = 0; bit < IP_ADDRESS_BITS; bit++) {
		struct ip_address other = *value;

		other.bytes[bit / CHAR_BIT] ^= 1 << bit % CHAR_BIT;
		check_agreement(&other);
	}
	++*(unsigned *)count;
}

UNIT_TEST(the_listed_forms_of_metadata_are_those_of_its_zone)
{
	static const char *const forms[] = { "169.254.169.254", "fd00:ec2::254",
					     "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1",
					     "2001:0:1:2:3:4:5601:5601" };
	unsigned count = 0;

	zone_for_each_metadata(check_with_neighbours, &count);
	ck_assert_uint_gt(count, ARRAY_SIZE(forms));
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct search search = { 0 };

		ck_assert_int_eq(ip_parse(forms[i], &search.address), 0);
		zone_for_each_metadata(compare, &search);
		ck_assert_msg(search.is_found, "%s", forms[i]);
	}
}
