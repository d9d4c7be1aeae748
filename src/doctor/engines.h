/* Whether each engine that is installed has been set up for Picket. */
#pragma once

#include "doctor/finding.h"

enum finding engine_check_podman(struct error *note);
enum finding engine_check_containerd(struct error *note);
enum finding engine_check_docker(struct error *note);

/* Judges this configuration of containerd, with the files that it imports. */
enum finding engine_check_containerd_file(const char *path, struct error *note);
