/* Where the socket layer finds the gate. link.h says what one does. */
#include "net/inet/inet.h"
#include "net/link/interface.h"

static const struct gate no_gate;
const struct gate *installed_gate = &no_gate;

void gate_install(const struct gate *gate)
{
	installed_gate = gate;
}

int gate_route(struct gate_request *request, const struct link **link)
{
	request->local = interface_owning(&request->destination.address);
	if (installed_gate->route)
		return installed_gate->route(request, link);
	return request->local ? -ECONNREFUSED : -EACCES;
}

int gate_ask_admission(int protocol, const struct ip_endpoint *peer)
{
	return installed_gate->ask_admission ? installed_gate->ask_admission(protocol, peer)
					     : -EACCES;
}

int gate_open_socket(struct task *task, const char *path)
{
	return installed_gate->open_socket ? installed_gate->open_socket(task, path)
					   : -ECONNREFUSED;
}

void gate_socket_refused(struct task *task, const char *path)
{
	if (installed_gate->socket_refused)
		installed_gate->socket_refused(task, path);
}
