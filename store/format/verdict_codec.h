// The events of store/verdicts.h, to and from Cap'n Proto's builders and readers.
#pragma once

#include "store/schema.capnp.h"
#include "store/verdicts.h"

namespace backtrail {

void write(schema::Scored::Builder out, const event::Scored& body);
event::Scored read(schema::Scored::Reader in);

void write(schema::Shown::Builder out, const event::Shown& body);
event::Shown read(schema::Shown::Reader in);

void write(schema::Judged::Builder out, const event::Judged& body);
event::Judged read(schema::Judged::Reader in);

void write(schema::Decided::Builder out, const event::Decided& body);
event::Decided read(schema::Decided::Reader in);

void write(schema::RolledBack::Builder out, const event::RolledBack& body);
event::RolledBack read(schema::RolledBack::Reader in);

void write(schema::Minimized::Builder out, const event::Minimized& body);
event::Minimized read(schema::Minimized::Reader in);

}  // namespace backtrail
