# Served as /api/v1/openapi.json. tests/web/test_api.py holds every reply to it.
openapi: "3.1.0"
info:
  title: warpmark
  version: "1"
  description: An index of kernel benchmark results. Unknown values are null.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - {url: /api/v1}
paths:
  /search:
    get:
      operationId: search
      summary: Find the runs that answer a query
      parameters:
        - {$ref: "#/components/parameters/q"}
        - {$ref: "#/components/parameters/cohort"}
        - {$ref: "#/components/parameters/rows"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Search"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /resolve/kernel:
    post:
      operationId: resolveKernel
      summary: "Search, from a structured request"
      parameters: [{$ref: "#/components/parameters/cohort"}, {$ref: "#/components/parameters/rows"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/KernelRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Search"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /resolve/kernel/batch:
    post:
      operationId: resolveKernels
      summary: Resolve 1 to 20 requests
      parameters: [{$ref: "#/components/parameters/rows"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requests]
              properties: {requests: {type: array, items: {$ref: "#/components/schemas/KernelRequest"}}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties: {results: {type: array, items: {$ref: "#/components/schemas/Search"}}}
        default: {$ref: "#/components/responses/Problem"}
  /compare:
    post:
      operationId: compare
      summary: Set 2 to 8 runs side by side
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [runs], properties: {runs: {type: array, items: {type: string}}}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Comparison"}}}
        default: {$ref: "#/components/responses/Problem"}
  /runs:
    get:
      operationId: listRuns
      summary: "Runs, newest first; only ranked ones unless a status is given"
      parameters:
        - {$ref: "#/components/parameters/operation"}
        - {$ref: "#/components/parameters/hardware"}
        - {$ref: "#/components/parameters/source"}
        - {$ref: "#/components/parameters/status"}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  runs:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: string}
                        digest: {type: string}
                        operation: {$ref: "#/components/schemas/Ref"}
                        implementation: {$ref: "#/components/schemas/Ref"}
                        hardware: {$ref: "#/components/schemas/Hardware"}
                        workloadSummary: {type: string}
                        status: {type: string}
                        primary: {anyOf: [{$ref: "#/components/schemas/Primary"}, {type: "null"}]}
                        evidence: {$ref: "#/components/schemas/Evidence"}
                        sourceAvailable: {type: boolean}
                        source: {$ref: "#/components/schemas/Ref"}
                        observedAt: {type: string}
                  nextCursor: {type: [string, "null"]}
                  generatedAt: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  "/runs/{id}":
    get:
      operationId: getRun
      summary: One run
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        default: {$ref: "#/components/responses/Problem"}
  "/runs/{id}/attestations":
    post:
      operationId: attest
      summary: Add a note to a run
      security: [{token: ["submissions:write"]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [type, body]
              properties:
                type:
                  type: string
                  enum: [reproduced, could_not_reproduce, environment_note, regression_observed]
                body: {type: string}
                evidenceUrl: {type: string}
                observedNs: {type: number}
                environmentSummary: {type: string}
      responses:
        "201":
          description: Created
          content: {application/json: {schema: {$ref: "#/components/schemas/Filed"}}}
        default: {$ref: "#/components/responses/Problem"}
  "/runs/{id}/reports":
    post:
      operationId: report
      summary: Report an issue with a run
      security: [{token: ["submissions:write"]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reason, detail]
              properties:
                reason:
                  type: string
                  enum: [incorrect_result, wrong_attribution, license_issue, comparability, other]
                detail: {type: string}
                url: {type: string}
      responses:
        "201":
          description: Created
          content: {application/json: {schema: {$ref: "#/components/schemas/Filed"}}}
        default: {$ref: "#/components/responses/Problem"}
  "/implementations/{slug}":
    get:
      operationId: getImplementation
      summary: One implementation
      parameters: [{$ref: "#/components/parameters/slug"}, {$ref: "#/components/parameters/include"}]
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Implementation"}}}
        default: {$ref: "#/components/responses/Problem"}
  /operations:
    get:
      operationId: listOperations
      summary: "Operations, most measured first"
      parameters:
        - {$ref: "#/components/parameters/family"}
        - {$ref: "#/components/parameters/tag"}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  operations: {$ref: "#/components/schemas/Operations"}
                  nextCursor: {type: [string, "null"]}
                  generatedAt: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  "/operations/{slug}":
    get:
      operationId: getOperation
      summary: "An operation, and one of its comparison groups"
      parameters:
        - {$ref: "#/components/parameters/slug"}
        - {$ref: "#/components/parameters/workload"}
        - {$ref: "#/components/parameters/cohort"}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Operation"}}}
        default: {$ref: "#/components/responses/Problem"}
  /records:
    get:
      operationId: listRecords
      summary: "The best run of each comparison group, newest first"
      parameters:
        - {$ref: "#/components/parameters/operation"}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  records:
                    type: array
                    items:
                      type: object
                      properties:
                        cohortKey: {type: string}
                        operation: {$ref: "#/components/schemas/Ref"}
                        workloadId: {type: string}
                        workloadSummary: {type: string}
                        hardware: {$ref: "#/components/schemas/Hardware"}
                        environmentSummary: {type: string}
                        current: {$ref: "#/components/schemas/Row"}
                        since: {type: string}
                        indexedAt: {type: string}
                        history: {$ref: "#/components/schemas/History"}
                  nextCursor: {type: [string, "null"]}
                  generatedAt: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  "/projects/{slug}":
    get:
      operationId: getProject
      summary: One project
      parameters: [{$ref: "#/components/parameters/slug"}]
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  project:
                    type: object
                    properties:
                      name: {type: string}
                      slug: {type: string}
                      kind: {type: string}
                      repositoryUrl: {type: [string, "null"]}
                  implementations:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        slug: {type: string}
                        operation: {$ref: "#/components/schemas/Ref"}
                        language: {type: string}
                        license: {$ref: "#/components/schemas/License"}
                  standing: {type: object, properties: {records: {type: integer}}}
        default: {$ref: "#/components/responses/Problem"}
  /hardware:
    get:
      operationId: listHardware
      summary: The devices that runs were measured on
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  hardware:
                    type: array
                    items:
                      type: object
                      properties:
                        model: {type: string}
                        vendor: {type: string}
                        architecture: {type: string}
                        runs: {type: integer}
                        operations: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /models:
    get:
      operationId: listModels
      summary: The models that operations are tagged with
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  models:
                    type: array
                    items: {type: object, properties: {slug: {type: string}, operations: {type: integer}}}
        default: {$ref: "#/components/responses/Problem"}
  "/models/{slug}":
    get:
      operationId: getModel
      summary: A model's operations
      parameters: [{$ref: "#/components/parameters/slug"}]
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  model: {type: object, properties: {slug: {type: string}}}
                  operations: {$ref: "#/components/schemas/Operations"}
        default: {$ref: "#/components/responses/Problem"}
  /sources:
    get:
      operationId: listSources
      summary: Where the runs came from
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties: {sources: {type: array, items: {$ref: "#/components/schemas/Source"}}}
        default: {$ref: "#/components/responses/Problem"}
  /coverage:
    get:
      operationId: getCoverage
      summary: Counts of what the index holds
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  operations: {type: integer}
                  implementations: {type: integer}
                  runs: {type: integer}
                  cohorts: {type: integer}
                  verified: {type: integer}
                  reproducible: {type: integer}
                  reported: {type: integer}
                  lastObservedAt: {type: [string, "null"]}
                  families:
                    type: array
                    items:
                      type: object
                      properties: {family: {type: string}, operations: {type: integer}, runs: {type: integer}}
        default: {$ref: "#/components/responses/Problem"}
  /feed:
    get:
      operationId: getFeed
      summary: "The records, imports and corrections of the last 30 days"
      parameters: [{$ref: "#/components/parameters/since"}]
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  records:
                    type: array
                    items:
                      type: object
                      properties:
                        at: {type: string}
                        cause: {type: string}
                        runId: {type: string}
                        previousRunId: {type: [string, "null"]}
                        operation: {$ref: "#/components/schemas/Ref"}
                        implementation: {$ref: "#/components/schemas/Ref"}
                        primary: {$ref: "#/components/schemas/Primary"}
                  imports:
                    type: array
                    items:
                      type: object
                      properties:
                        at: {type: string}
                        source: {$ref: "#/components/schemas/Ref"}
                        runs: {type: integer}
                  corrections:
                    type: array
                    items:
                      type: object
                      properties:
                        at: {type: string}
                        action: {type: string}
                        runId: {type: string}
                        successorId: {type: [string, "null"]}
                        reason: {type: string}
                  generatedAt: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  "/artifacts/{digest}":
    get:
      operationId: getArtifact
      summary: "A stored source file, log or set of samples"
      parameters: [{$ref: "#/components/parameters/digest"}]
      responses:
        "200": {description: OK, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /exports/catalog.jsonl.zst:
    get:
      operationId: exportCatalog
      summary: "The index as a catalog, less issue reports and hidden notes"
      responses:
        "200": {description: OK, content: {application/zstd: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.json:
    get:
      operationId: getOpenApi
      summary: This file
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /me:
    get:
      operationId: getToken
      summary: "The token's name, scopes and use"
      security: [{token: []}]
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: {type: string}
                  scopes: {type: array, items: {type: string}}
                  dailyQuota: {type: integer}
                  usedToday: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /corrections:
    post:
      operationId: correct
      summary: "Retract a run, or supersede one with it"
      security: [{token: ["corrections:write"]}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [action, runId, reason]
              properties:
                action: {type: string, enum: [retract, supersede]}
                runId: {type: string}
                supersedesRunId: {type: string}
                reason: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  retracted: {type: boolean}
                  newLeaderRunId: {type: [string, "null"]}
                  superseded: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /reports:
    get:
      operationId: listReports
      summary: The newest 200 issue reports
      security: [{token: ["corrections:write"]}]
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                properties:
                  reports:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: string}
                        runId: {type: string}
                        reason: {type: string}
                        detail: {type: string}
                        url: {type: [string, "null"]}
                        at: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  "/attestations/{id}/hide":
    post:
      operationId: hideAttestation
      summary: Hide a note
      security: [{token: ["corrections:write"]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {type: object, properties: {hidden: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes: {token: {type: http, scheme: bearer, description: From warpmark token create}}
  parameters:
    id:
      name: id
      in: path
      required: true
      description: "An id. For a run, also its digest or 8 or more of the digest's first digits"
      schema: {type: string}
    slug: {name: slug, in: path, required: true, description: A slug, schema: {type: string}}
    digest:
      name: digest
      in: path
      required: true
      description: "sha256: and 64 hex digits"
      schema: {type: string}
    q: {name: q, in: query, description: Such as rmsnorm H100 bf16 64x4096, schema: {type: string}}
    cohort:
      name: cohort
      in: query
      description: The comparison key that should lead
      schema: {type: string}
    rows:
      name: limit
      in: query
      description: Rows in each group
      schema: {type: integer, minimum: 1, maximum: 200, default: 200}
    limit:
      name: limit
      in: query
      description: Rows on a page
      schema: {type: integer, minimum: 1, maximum: 200, default: 50}
    cursor: {name: cursor, in: query, description: The nextCursor of the page before, schema: {type: string}}
    operation: {name: operation, in: query, description: An operation's slug, schema: {type: string}}
    hardware: {name: hardware, in: query, description: Such as H100, schema: {type: string}}
    source: {name: source, in: query, description: A source's slug, schema: {type: string}}
    status: {name: status, in: query, description: Such as incorrect_numerical, schema: {type: string}}
    since: {name: since, in: query, description: An ISO 8601 date or instant, schema: {type: string}}
    include:
      name: include
      in: query
      description: Adds the content and diff of the source
      schema: {type: string, enum: [source]}
    family: {name: family, in: query, description: Such as gemm, schema: {type: string}}
    tag: {name: tag, in: query, description: "Such as model:llama-3.1-8b", schema: {type: string}}
    workload: {name: workload, in: query, description: A workload's id or digest, schema: {type: string}}
  responses:
    Problem:
      description: A refusal or failure
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Problem:
      type: object
      required: [type, title, status, code, detail, requestId]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string}
        detail: {type: string}
        requestId: {type: string}
    Ref: {type: object, properties: {name: {type: string}, slug: {type: string}}}
    Facts: {type: array, items: {type: object, properties: {key: {type: string}, value: {type: string}}}}
    Evidence: {type: string, enum: [reported, reproducible, verified, replicated]}
    Primary:
      type: object
      properties:
        value: {type: number}
        metric: {type: string}
        unit: {type: string}
        statistic: {type: string}
        sampleCount: {type: [integer, "null"]}
        uncertainty: {type: [object, "null"], properties: {low: {type: number}, high: {type: number}}}
    Source:
      type: object
      properties:
        name: {type: string}
        slug: {type: string}
        kind: {type: string}
        url: {type: [string, "null"]}
        license: {type: [string, "null"]}
        attribution: {type: [string, "null"]}
        local: {type: boolean}
        externalId: {type: [string, "null"]}
        observedAt: {type: [string, "null"]}
        runs: {type: integer}
    License:
      type: object
      properties: {declared: {type: [string, "null"]}, concluded: {type: [string, "null"]}}
    Install:
      type: object
      properties: {kind: {type: string}, command: {type: [string, "null"]}, pinned: {type: boolean}}
    Hardware: {type: object, properties: {model: {type: string}, architecture: {type: string}}}
    Cohort:
      type: object
      properties:
        comparisonKey: {type: string}
        profile: {type: string, enum: [strict_exact, source_native]}
        size: {type: integer}
        description: {type: string}
        facts: {$ref: "#/components/schemas/Facts"}
    CohortOptions:
      type: array
      items:
        type: object
        properties:
          key: {type: string}
          label: {type: string}
          runs: {type: integer}
          head:
            type: object
            properties:
              runId: {type: string}
              implementation: {$ref: "#/components/schemas/Ref"}
              primary: {$ref: "#/components/schemas/Primary"}
    Row:
      type: object
      properties:
        runId: {type: [string, "null"]}
        runDigest: {type: string}
        implementation: {$ref: "#/components/schemas/Ref"}
        project: {$ref: "#/components/schemas/Ref"}
        operation: {$ref: "#/components/schemas/Ref"}
        source: {$ref: "#/components/schemas/Ref"}
        revision: {type: [string, "null"]}
        install: {anyOf: [{$ref: "#/components/schemas/Install"}, {type: "null"}]}
        workloadId: {type: string}
        workloadSummary: {type: string}
        cohortKey: {type: string}
        hardware: {$ref: "#/components/schemas/Hardware"}
        framework: {type: [string, "null"]}
        language: {type: string}
        primary: {anyOf: [{$ref: "#/components/schemas/Primary"}, {type: "null"}]}
        solScore: {type: [number, "null"]}
        baseline: {type: boolean}
        evidence: {anyOf: [{$ref: "#/components/schemas/Evidence"}, {type: "null"}]}
        match: {type: string, enum: [exact, compatible, reported, supportedUnmeasured]}
        mismatches:
          type: array
          items:
            type: object
            properties: {field: {type: string}, requested: {type: string}, observed: {type: [string, "null"]}}
        rank: {type: [integer, "null"]}
        tiedWithPrevious: {type: boolean}
        cohortSize: {type: integer}
        sourceAvailable: {type: boolean}
        installable: {type: boolean}
        deployable: {type: boolean}
        license: {$ref: "#/components/schemas/License"}
        lastTestedAt: {type: string}
        indexedAt: {type: string}
        stale: {type: boolean}
        disputed: {type: boolean}
        caveats: {type: array, items: {type: string}}
        attestations: {type: integer}
    Operations:
      type: array
      items:
        type: object
        properties:
          slug: {type: string}
          name: {type: string}
          family: {type: string}
          summary: {type: [string, "null"]}
          runs: {type: integer}
    History:
      type: array
      items:
        type: object
        properties:
          at: {type: string}
          runId: {type: string}
          implementation: {$ref: "#/components/schemas/Ref"}
          value: {type: number}
          previousValue: {type: [number, "null"]}
          improvementPct: {type: [number, "null"]}
    Headroom:
      type: object
      properties:
        policyVersion: {type: string}
        basis: {type: string}
        hardware: {type: string}
        peakGbPerS: {type: number}
        peakTflops: {type: [number, "null"]}
        bytes: {type: number}
        flops: {type: [number, "null"]}
        computeDtype: {type: [string, "null"]}
        dramFloorNs: {type: number}
        computeFloorNs: {type: [number, "null"]}
        floorNs: {type: number}
        bestNs: {type: number}
        ratio: {type: number}
        assumptions: {type: array, items: {type: string}}
    Neighbour:
      type: object
      properties:
        value: {type: integer}
        workloadId: {type: string}
        label: {type: string}
        run: {anyOf: [{$ref: "#/components/schemas/Row"}, {type: "null"}]}
        query: {type: string}
    Search:
      type: object
      properties:
        query: {type: string}
        interpretation:
          type: object
          properties:
            text: {type: string}
            problems:
              type: array
              items: {type: object, properties: {token: {type: string}, message: {type: string}}}
        mode: {type: string, enum: [exact, chooser, browse, none]}
        operation:
          type: [object, "null"]
          properties: {name: {type: string}, slug: {type: string}, family: {type: string}}
        policyVersion: {type: string}
        cohort: {anyOf: [{$ref: "#/components/schemas/Cohort"}, {type: "null"}]}
        cohortOptions: {$ref: "#/components/schemas/CohortOptions"}
        bestVerified: {anyOf: [{$ref: "#/components/schemas/Row"}, {type: "null"}]}
        bestDeployable: {anyOf: [{$ref: "#/components/schemas/Row"}, {type: "null"}]}
        groups:
          type: object
          properties:
            exact: {type: array, items: {$ref: "#/components/schemas/Row"}}
            compatible: {type: array, items: {$ref: "#/components/schemas/Row"}}
            reported: {type: array, items: {$ref: "#/components/schemas/Row"}}
            supportedUnmeasured: {type: array, items: {$ref: "#/components/schemas/Row"}}
        overflow:
          type: object
          properties:
            exact: {type: integer}
            compatible: {type: integer}
            reported: {type: integer}
            supportedUnmeasured: {type: integer}
        matches: {$ref: "#/components/schemas/Operations"}
        nearest:
          type: [object, "null"]
          properties:
            axis: {type: string}
            requested: {type: integer}
            below: {anyOf: [{$ref: "#/components/schemas/Neighbour"}, {type: "null"}]}
            above: {anyOf: [{$ref: "#/components/schemas/Neighbour"}, {type: "null"}]}
        sources: {type: array, items: {$ref: "#/components/schemas/Source"}}
        generatedAt: {type: string}
        illustrative: {type: boolean}
    KernelRequest:
      type: object
      properties:
        query: {type: string}
        operation:
          type: object
          properties: {family: {type: string}, name: {type: string}, axes: {type: object}}
        environment: {type: object, properties: {hardwareProduct: {type: string}, dtype: {type: string}}}
        policy:
          type: object
          properties:
            minimumTrust: {$ref: "#/components/schemas/Evidence"}
            license: {type: string}
            sourceRequired: {type: boolean}
            installableRequired: {type: boolean}
    Run:
      type: object
      properties:
        run:
          type: object
          properties:
            id: {type: string}
            shortId: {type: string}
            digest: {type: string}
            title: {type: [string, "null"]}
            status: {type: string}
            observedAt: {type: string}
            publishedAt: {type: string}
            recordedHere: {type: boolean}
        evidence: {$ref: "#/components/schemas/Evidence"}
        lifecycle:
          type: object
          properties:
            supersedesId: {type: [string, "null"]}
            supersededById: {type: [string, "null"]}
            retracted: {type: [object, "null"], properties: {at: {type: string}, reason: {type: string}}}
            disputed: {type: boolean}
            stale: {type: boolean}
        primary: {anyOf: [{$ref: "#/components/schemas/Primary"}, {type: "null"}]}
        cohort:
          type: object
          properties:
            comparisonKey: {type: string}
            profile: {type: string}
            size: {type: integer}
            rank: {type: [integer, "null"]}
            tiedWithPrevious: {type: boolean}
            eligible: {type: boolean}
            headRunId: {type: [string, "null"]}
            ineligibleReasons: {type: array, items: {type: string}}
        implementation:
          type: object
          properties: {name: {type: string}, slug: {type: string}, revision: {type: [string, "null"]}}
        project: {$ref: "#/components/schemas/Ref"}
        operation: {$ref: "#/components/schemas/Ref"}
        workload:
          type: object
          properties:
            id: {type: string}
            digest: {type: string}
            label: {type: string}
            axes: {type: [object, "null"]}
            tensors: {$ref: "#/components/schemas/Facts"}
            tolerance: {$ref: "#/components/schemas/Facts"}
            caseCount: {type: [integer, "null"]}
        sourceNativeMetrics: {type: [object, "null"]}
        correctness:
          type: [object, "null"]
          properties:
            comparator: {type: string}
            maxAbsoluteError: {type: [number, "null"]}
            maxRelativeError: {type: [number, "null"]}
            matchedRatio: {type: [number, "null"]}
            passed: {type: boolean}
        measurements:
          type: array
          items:
            type: object
            properties:
              metric: {type: string}
              statistic: {type: string}
              unit: {type: string}
              value: {type: number}
              sampleCount: {type: [integer, "null"]}
        protocol: {$ref: "#/components/schemas/Facts"}
        environment: {$ref: "#/components/schemas/Facts"}
        artifacts:
          type: array
          items:
            type: object
            properties:
              role: {type: string}
              digest: {type: string}
              mediaType: {type: [string, "null"]}
              sizeBytes: {type: [integer, "null"]}
              uri: {type: [string, "null"]}
              availability: {type: string, enum: [stored, not_held]}
        provenance:
          type: object
          properties:
            source: {$ref: "#/components/schemas/Source"}
            externalId: {type: [string, "null"]}
            parserVersion: {type: [string, "null"]}
            snapshotDigest: {type: [string, "null"]}
        attestations:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              type: {type: string}
              body: {type: string}
              evidenceUrl: {type: [string, "null"]}
              observedNs: {type: [number, "null"]}
              environmentSummary: {type: [string, "null"]}
              author: {type: string}
              at: {type: string}
        reruns:
          type: array
          items:
            type: object
            properties:
              runId: {type: string}
              reproduced: {type: boolean}
              detail: {type: string}
              machine: {type: string}
              at: {type: string}
        samplesNs: {type: [array, "null"], items: {type: integer}}
        command: {type: [string, "null"]}
        notes: {type: array, items: {type: string}}
        headroom: {anyOf: [{$ref: "#/components/schemas/Headroom"}, {type: "null"}]}
        manifest:
          type: object
          properties: {run: {type: object}, protocol: {type: object}, environment: {type: object}}
        illustrative: {type: boolean}
    Implementation:
      type: object
      properties:
        manifest: {type: object}
        implementation:
          type: object
          properties:
            id: {type: string}
            slug: {type: string}
            name: {type: string}
            digest: {type: string}
            revision: {type: [string, "null"]}
            description: {type: [string, "null"]}
            supersededById: {type: [string, "null"]}
        project:
          type: object
          properties: {name: {type: string}, slug: {type: string}, repositoryUrl: {type: [string, "null"]}}
        operation: {$ref: "#/components/schemas/Ref"}
        usage:
          type: object
          properties:
            verdict: {type: string, enum: [installable, vendorable, source_available, submission_only]}
            install: {anyOf: [{$ref: "#/components/schemas/Install"}, {type: "null"}]}
            deployable: {type: boolean}
            obstacles: {type: array, items: {type: string}}
            policyVersion: {type: string}
            invocationExample: {type: [string, "null"]}
            requirements: {$ref: "#/components/schemas/Facts"}
        interface:
          type: object
          properties:
            language: {type: string}
            framework: {type: [string, "null"]}
            symbol: {type: [string, "null"]}
            sourcePath: {type: [string, "null"]}
        support:
          type: object
          properties:
            hardware: {type: array, items: {type: string}}
            measuredOn: {type: array, items: {type: string}}
            architectures: {type: array, items: {type: string}}
            dtypes: {type: array, items: {type: string}}
            layouts: {type: array, items: {type: string}}
            axes: {type: array, items: {type: string}}
        source:
          type: object
          properties:
            available: {type: boolean}
            url: {type: [string, "null"]}
            commit: {type: [string, "null"]}
            treeDigest: {type: [string, "null"]}
        license:
          type: object
          properties:
            declared: {type: [string, "null"]}
            concluded: {type: [string, "null"]}
            evidencePath: {type: [string, "null"]}
        trust:
          type: object
          properties:
            evidence: {anyOf: [{$ref: "#/components/schemas/Evidence"}, {type: "null"}]}
            summary: {type: string}
        standing: {type: object, properties: {records: {type: integer}, measurements: {type: integer}}}
        bestResults: {type: array, items: {$ref: "#/components/schemas/Row"}}
        limitations: {type: array, items: {type: string}}
        provenance:
          type: object
          properties:
            source: {anyOf: [{$ref: "#/components/schemas/Source"}, {type: "null"}]}
            authors: {type: array, items: {type: string}}
            importedAt: {type: string}
        techniques:
          type: array
          items:
            type: object
            properties:
              trait: {type: string}
              value: {type: [string, "null"]}
              line: {type: integer}
              evidence: {type: string}
        sourceCode:
          type: [object, "null"]
          properties:
            fileName: {type: [string, "null"]}
            language: {type: string, enum: [python, cpp, text]}
            lineCount: {type: integer}
            license: {type: [string, "null"]}
            attribution:
              type: [object, "null"]
              properties: {text: {type: string}, url: {type: [string, "null"]}}
            content: {type: string}
            diff:
              type: [object, "null"]
              properties:
                previousSlug: {type: string}
                previousName: {type: string}
                lines:
                  type: array
                  items:
                    type: object
                    properties: {kind: {type: string, enum: [add, del, ctx]}, text: {type: string}}
                truncated: {type: boolean}
        illustrative: {type: boolean}
    Operation:
      type: object
      properties:
        operation:
          type: object
          properties:
            id: {type: string}
            slug: {type: string}
            name: {type: string}
            family: {type: string}
            aliases: {type: array, items: {type: string}}
            equivalents: {type: array, items: {$ref: "#/components/schemas/Ref"}}
            models: {type: array, items: {type: string}}
            semanticDigest: {type: string}
            summary: {type: [string, "null"]}
            supersededById: {type: [string, "null"]}
        semantics:
          type: object
          properties:
            inputs: {type: array, items: {type: object}}
            outputs: {type: array, items: {type: object}}
            axes: {type: object}
            expression: {type: [string, "null"]}
            determinism: {type: string}
            constraints: {type: array, items: {type: string}}
        workloads:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              digest: {type: string}
              label: {type: string}
              axes: {type: [object, "null"]}
              dtypes: {type: array, items: {type: string}}
              toleranceSummary: {type: string}
              runs: {type: integer}
        selectedWorkloadId: {type: [string, "null"]}
        cohortOptions: {$ref: "#/components/schemas/CohortOptions"}
        cohort: {anyOf: [{$ref: "#/components/schemas/Cohort"}, {type: "null"}]}
        records: {type: array, items: {$ref: "#/components/schemas/Row"}}
        history: {$ref: "#/components/schemas/History"}
        sweep:
          type: [object, "null"]
          properties:
            axis: {type: string}
            unit: {type: string}
            series:
              type: array
              items:
                type: object
                properties:
                  implementation: {$ref: "#/components/schemas/Ref"}
                  points:
                    type: array
                    items:
                      type: object
                      properties:
                        x: {type: integer}
                        value: {type: number}
                        runId: {type: string}
                        workloadId: {type: string}
        headroom: {anyOf: [{$ref: "#/components/schemas/Headroom"}, {type: "null"}]}
        implementations:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              slug: {type: string}
              language: {type: string}
              evidence: {anyOf: [{$ref: "#/components/schemas/Evidence"}, {type: "null"}]}
              best: {type: [object, "null"], properties: {value: {type: number}, unit: {type: string}}}
              license: {$ref: "#/components/schemas/License"}
        overflow:
          type: object
          properties: {workloads: {type: integer}, records: {type: integer}, implementations: {type: integer}}
        coverage:
          type: object
          properties:
            verified: {type: integer}
            reproducible: {type: integer}
            reported: {type: integer}
            lastObservedAt: {type: [string, "null"]}
        sources: {type: array, items: {$ref: "#/components/schemas/Source"}}
        illustrative: {type: boolean}
    Comparison:
      type: object
      properties:
        runs: {type: array, items: {$ref: "#/components/schemas/Row"}}
        comparable: {type: boolean}
        profile: {type: [string, "null"]}
        comparisonKey: {type: [string, "null"]}
        fields:
          type: array
          items:
            type: object
            properties:
              field: {type: string}
              material: {type: boolean}
              values: {type: array, items: {type: [string, "null"]}}
              differs: {type: boolean}
        firstMaterialMismatch: {type: [string, "null"]}
        explanation: {type: string}
        missingIds: {type: array, items: {type: string}}
        policyVersion: {type: string}
    Filed: {type: object, properties: {filed: {type: boolean}, runId: {type: string}, id: {type: string}}}
