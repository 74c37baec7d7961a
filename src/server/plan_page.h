/* plan_page.h: /plan. HTTP thread only. */
#ifndef SNUG_SERVER_PLAN_PAGE_H
#define SNUG_SERVER_PLAN_PAGE_H

#include "server/site.h"

/* Copied as the client reads. If the plan is replaced meanwhile, the answer breaks off. */
Resource plan_page_respond(const ResourceRequest *request);

#endif
