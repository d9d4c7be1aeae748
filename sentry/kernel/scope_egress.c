#include "kernel/scope_egress.h"

#include "policy/scope.h"

static void release_egress(void *egress)
{
	egress_scope_put(egress);
}

int scope_set_egress(struct scope *scope, const struct strv *allow)
{
	struct egress_scope *egress = NULL;
	int result =
		egress_scope_new(scope->parent ? scope->parent->egress.data : NULL, allow, &egress);

	scope->egress.data = egress;
	scope->egress.release = release_egress;
	return result;
}
