-- Written by release 0.1.0, with `test_migration.create_history`.
BEGIN TRANSACTION;
CREATE TABLE gw_batches (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, label TEXT, size BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL
);
CREATE TABLE gw_budgets (
    name TEXT PRIMARY KEY, max_calls BIGINT, max_tokens BIGINT, max_cost DOUBLE PRECISION,
    calls BIGINT NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
);
CREATE TABLE gw_calls (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, epoch BIGINT NOT NULL, place TEXT NOT NULL, round INTEGER NOT NULL,
    ask TEXT NOT NULL, request TEXT NOT NULL, node TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL,
    preamble TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION, reused INTEGER NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0, cost DOUBLE PRECISION,
    category TEXT, error TEXT, retry_at DOUBLE PRECISION, messages TEXT NOT NULL, reply TEXT
);
INSERT INTO "gw_calls" VALUES(1,2,0,'answer#1',0,'baeb294cc21f120553e1c9cd-1','6f4593b9c87756e8e20bb86b','answer','default','scripted','7d26d843020caa56d0a5a469',1799577589.4702778,1799577589.4710584,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 0"]}]','"{\"text\":\"Answer 0\"}"');
INSERT INTO "gw_calls" VALUES(2,3,0,'answer#1',0,'281cd2aa4f6d9086bbe66bc6-1','372ef02bf55f9bdab36f8012','answer','default','scripted','7d26d843020caa56d0a5a469',1799577589.4825902,1799577589.4832594,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 2"]}]','"{\"text\":\"Answer 2\"}"');
INSERT INTO "gw_calls" VALUES(3,4,0,'answer#1',0,'51486343b8b77965b064490d-1','7128c2a9f130622c1096421b','answer','default','scripted','7d26d843020caa56d0a5a469',1799577589.5012999,1799577589.5020084,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 3"]}]','"{\"text\":\"Answer 3\"}"');
INSERT INTO "gw_calls" VALUES(4,5,0,'answer#1',0,'fb0f19f69c1d562f63650e05-1','27ed326d2ee506fdee28a277','answer','default','scripted','7d26d843020caa56d0a5a469',1799577589.5206597,1799577589.5214343,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 4"]}]','"{\"text\":\"Answer 4\"}"');
INSERT INTO "gw_calls" VALUES(5,6,0,'answer#1',0,'30bacca833f484520fb4379a-1','921161ceaa10044ea61e17d6','answer','default','scripted','7d26d843020caa56d0a5a469',1799577589.5353878,1799577589.5360317,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 5"]}]','"{\"text\":\"Answer 5\"}"');
CREATE TABLE gw_dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, category TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, ends TEXT NOT NULL, redriven_as TEXT, type TEXT,
    reason TEXT NOT NULL, value TEXT
);
INSERT INTO "gw_dead_letters" VALUES(1,3,'work#1[0]/fit#1','work/fit','rejected','redriven',1799577589.4938669,'stopped','2~redrive-1','Item','Unfit.','{"n":0}');
INSERT INTO "gw_dead_letters" VALUES(2,4,'work#1[0]/fit#1','work/fit','rejected','redriven',1799577589.5107935,'stopped','3~redrive-2','Item','Unfit.','{"n":0}');
INSERT INTO "gw_dead_letters" VALUES(3,4,'work#1[1]/fit#1','work/fit','rejected','redriven',1799577589.5124452,'stopped','3~redrive-3','Item','Unfit.','{"n":1}');
INSERT INTO "gw_dead_letters" VALUES(4,5,'look#1','look','rejected','open',1799577589.5308812,'stopped',NULL,'Answer','Forged.','{"text":"Answer 4"}');
INSERT INTO "gw_dead_letters" VALUES(5,9,'work#1[1]/fit#1','work/fit','rejected','open',1799577589.5589914,'stopped',NULL,'Item','Unfit.','{"n":1}');
CREATE TABLE gw_entries (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL,
    outcome TEXT NOT NULL, next TEXT, note TEXT, started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION NOT NULL,
    data TEXT
);
INSERT INTO "gw_entries" VALUES(64,2,'step','answer#1','answer','Answer','look',NULL,1799577589.4699597,1799577589.4716857,'{"text":"Answer 0"}');
INSERT INTO "gw_entries" VALUES(65,2,'step','look#1','look','accept','split',NULL,1799577589.4763229,1799577589.4764016,'{"judged": "Answer", "reason": "Accepted with an edit by ana.", "score": null, "edit": "{\"text\":\"Edited\"}"}');
INSERT INTO "gw_entries" VALUES(66,2,'step','split#1','split','list[Item]','work',NULL,1799577589.4803939,1799577589.4804337,'[]');
INSERT INTO "gw_entries" VALUES(67,2,'step','work#1','work','list[Done]','gather',NULL,1799577589.4805305,1799577589.4805965,NULL);
INSERT INTO "gw_entries" VALUES(68,2,'step','gather#1','gather','Total','END',NULL,1799577589.480705,1799577589.4807503,'{"done":[],"missed":[]}');
INSERT INTO "gw_entries" VALUES(128,3,'step','answer#1','answer','Answer','look',NULL,1799577589.4823721,1799577589.4847004,'{"text":"Answer 2"}');
INSERT INTO "gw_entries" VALUES(129,3,'step','look#1','look','accept','split',NULL,1799577589.4933534,1799577589.4933963,'{"judged": "Answer", "reason": "Accepted by ana.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(130,3,'step','split#1','split','list[Item]','work',NULL,1799577589.4935153,1799577589.4935763,'[{"n":0},{"n":1}]');
INSERT INTO "gw_entries" VALUES(131,3,'step','work#1[0]/fit#1','work/fit','reject','DEAD_LETTER',NULL,1799577589.4938006,1799577589.493851,'{"judged": "Item", "reason": "Unfit.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(132,3,'step','work#1[1]/fit#1','work/fit','accept','write',NULL,1799577589.4983478,1799577589.4984171,'{"judged": "Item", "reason": "", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(133,3,'step','work#1[1]/write#1','work/write','Done','END',NULL,1799577589.4985201,1799577589.4987881,'{"n":1}');
INSERT INTO "gw_entries" VALUES(134,3,'step','work#1','work','list[Done]','gather',NULL,1799577589.4936969,1799577589.499759,NULL);
INSERT INTO "gw_entries" VALUES(135,3,'step','gather#1','gather','Total','END',NULL,1799577589.4998555,1799577589.4999006,'{"done":[1],"missed":[0]}');
INSERT INTO "gw_entries" VALUES(192,4,'step','answer#1','answer','Answer','look',NULL,1799577589.5010872,1799577589.5025404,'{"text":"Answer 3"}');
INSERT INTO "gw_entries" VALUES(193,4,'step','look#1','look','accept','split',NULL,1799577589.5103858,1799577589.5104232,'{"judged": "Answer", "reason": "Accepted by ana.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(194,4,'step','split#1','split','list[Item]','work',NULL,1799577589.5105116,1799577589.5105674,'[{"n":0},{"n":1},{"n":2}]');
INSERT INTO "gw_entries" VALUES(195,4,'step','work#1[0]/fit#1','work/fit','reject','DEAD_LETTER',NULL,1799577589.5107379,1799577589.5107777,'{"judged": "Item", "reason": "Unfit.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(196,4,'step','work#1[1]/fit#1','work/fit','reject','DEAD_LETTER',NULL,1799577589.5123916,1799577589.5124366,'{"judged": "Item", "reason": "Unfit.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(197,4,'step','work#1[2]/fit#1','work/fit','accept','write',NULL,1799577589.512727,1799577589.5127683,'{"judged": "Item", "reason": "", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(198,4,'step','work#1[2]/write#1','work/write','Done','END',NULL,1799577589.5128422,1799577589.5130906,'{"n":2}');
INSERT INTO "gw_entries" VALUES(199,4,'step','work#1','work','list[Done]','gather',NULL,1799577589.5106449,1799577589.5170512,NULL);
INSERT INTO "gw_entries" VALUES(200,4,'step','gather#1','gather','Total','END',NULL,1799577589.5171864,1799577589.5172553,'{"done":[2],"missed":[0,1]}');
INSERT INTO "gw_entries" VALUES(256,5,'step','answer#1','answer','Answer','look',NULL,1799577589.5187044,1799577589.5220943,'{"text":"Answer 4"}');
INSERT INTO "gw_entries" VALUES(257,5,'step','look#1','look','reject','DEAD_LETTER',NULL,1799577589.5308225,1799577589.5308693,'{"judged": "Answer", "reason": "Forged.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(320,6,'step','answer#1','answer','Answer','look',NULL,1799577589.5350964,1799577589.5364626,'{"text":"Answer 5"}');
INSERT INTO "gw_entries" VALUES(384,7,'step','work#1[0]/fit#1','work/fit','accept','write',NULL,1799577589.5570808,1799577589.557152,'{"judged": "Item", "reason": "", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(385,7,'step','work#1[0]/write#1','work/write','Done','END',NULL,1799577589.5573824,1799577589.5576809,'{"n":0}');
INSERT INTO "gw_entries" VALUES(448,8,'step','work#1[0]/fit#1','work/fit','accept','write',NULL,1799577589.5588787,1799577589.5589354,'{"judged": "Item", "reason": "", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(512,9,'step','work#1[1]/fit#1','work/fit','reject','DEAD_LETTER',NULL,1799577589.5589452,1799577589.5589788,'{"judged": "Item", "reason": "Unfit.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(576,8,'step','work#1[0]/write#1','work/write','Done','END',NULL,1799577589.5593193,1799577589.559583,'{"n":0}');
CREATE TABLE gw_files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE gw_inputs (run INTEGER PRIMARY KEY, input TEXT NOT NULL);
INSERT INTO "gw_inputs" VALUES(2,'{"n":0,"text":""}');
INSERT INTO "gw_inputs" VALUES(3,'{"n":2,"text":""}');
INSERT INTO "gw_inputs" VALUES(4,'{"n":3,"text":""}');
INSERT INTO "gw_inputs" VALUES(5,'{"n":4,"text":""}');
INSERT INTO "gw_inputs" VALUES(6,'{"n":5,"text":""}');
INSERT INTO "gw_inputs" VALUES(7,'null');
INSERT INTO "gw_inputs" VALUES(8,'null');
INSERT INTO "gw_inputs" VALUES(9,'null');
CREATE TABLE gw_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "gw_meta" VALUES('id','a7e6e253bb9cea26');
INSERT INTO "gw_meta" VALUES('format','1');
CREATE TABLE gw_preambles (id TEXT PRIMARY KEY, data TEXT NOT NULL);
INSERT INTO "gw_preambles" VALUES('7d26d843020caa56d0a5a469','{"system": null, "temperature": null, "max_tokens": null, "schema": {"properties": {"text": {"title": "Text", "type": "string"}}, "required": ["text"], "title": "Answer", "type": "object"}, "examples": []}');
CREATE TABLE gw_reviews (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, decided_by TEXT,
    decided_at DOUBLE PRECISION, note TEXT, type TEXT, reason TEXT NOT NULL, value TEXT, given TEXT, edit TEXT
);
INSERT INTO "gw_reviews" VALUES(2,2,'look#1','look','gate','accepted',1799577589.4718425,NULL,'ana',1799577589.4740269,NULL,'Answer','','{"text":"Answer 0"}','{}','{"text":"Edited"}');
INSERT INTO "gw_reviews" VALUES(3,3,'look#1','look','gate','accepted',1799577589.4847937,NULL,'ana',1799577589.4890914,NULL,'Answer','','{"text":"Answer 2"}','{}',NULL);
INSERT INTO "gw_reviews" VALUES(4,4,'look#1','look','gate','accepted',1799577589.5026479,NULL,'ana',1799577589.5090814,NULL,'Answer','','{"text":"Answer 3"}','{}',NULL);
INSERT INTO "gw_reviews" VALUES(5,5,'look#1','look','gate','rejected',1799577589.5222046,NULL,'ana',1799577589.5267441,'Forged.','Answer','','{"text":"Answer 4"}','{}',NULL);
INSERT INTO "gw_reviews" VALUES(6,6,'look#1','look','gate','open',1799577589.5365593,NULL,NULL,NULL,NULL,'Answer','','{"text":"Answer 5"}','{}',NULL);
CREATE TABLE gw_run_files (run BIGINT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (run, sha256));
CREATE TABLE gw_runs (
    key INTEGER PRIMARY KEY, graph TEXT NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL, batch TEXT,
    status TEXT NOT NULL, owner TEXT, epoch BIGINT NOT NULL DEFAULT 0, wake_at DOUBLE PRECISION,
    digest TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
    calls BIGINT NOT NULL DEFAULT 0, input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION DEFAULT 0, parent BIGINT, link TEXT, focus TEXT, replaced INTEGER NOT NULL DEFAULT 0,
    node TEXT, reason TEXT, summary TEXT, output TEXT
);
INSERT INTO "gw_runs" VALUES(1,'documents','1','3b30e809e4132a66dd71922b',NULL,'done',NULL,3,NULL,'2bfd14f43d17fc7cea24',1799577589.4330308,1799577589.45753,1,2,2,0.0,NULL,NULL,NULL,0,'gather','Pruned. Only its id is kept, so that its effects are never repeated.',NULL,NULL);
INSERT INTO "gw_runs" VALUES(2,'documents','0','3b30e809e4132a66dd71922b',NULL,'done',NULL,3,NULL,'f3013f933b9fb80ab6d9',1799577589.4693258,1799577589.4807918,1,2,2,0.0,NULL,NULL,NULL,0,'gather',NULL,'[["answer","look","split","work","gather"],[],[["look","accept","Accepted with an edit by ana.",null]],[]]','{"done":[],"missed":[]}');
INSERT INTO "gw_runs" VALUES(3,'documents','2','3b30e809e4132a66dd71922b',NULL,'done',NULL,3,NULL,'363379742f80b51bdb92',1799577589.4821932,1799577589.4999418,1,2,2,0.0,NULL,NULL,NULL,0,'gather',NULL,'[["answer","look","split","work","gather"],[[0,"work/fit","Unfit."]],[["look","accept","Accepted by ana.",null]],[]]','{"done":[1],"missed":[0]}');
INSERT INTO "gw_runs" VALUES(4,'documents','3','3b30e809e4132a66dd71922b',NULL,'done',NULL,3,NULL,'215ddd5567ca2590efd4',1799577589.5009058,1799577589.5173228,1,2,2,0.0,NULL,NULL,NULL,0,'gather',NULL,'[["answer","look","split","work","gather"],[[0,"work/fit","Unfit."],[1,"work/fit","Unfit."]],[["look","accept","Accepted by ana.",null]],[]]','{"done":[2],"missed":[0,1]}');
INSERT INTO "gw_runs" VALUES(5,'documents','4','3b30e809e4132a66dd71922b',NULL,'stopped',NULL,3,NULL,'f3e0792e105e2bfe88e7',1799577589.5184622,1799577589.5311096,1,2,2,0.0,NULL,NULL,NULL,0,'look','Forged.','[["answer","look"],[],[["look","reject","Forged.",null]],[]]',NULL);
INSERT INTO "gw_runs" VALUES(6,'documents','5','3b30e809e4132a66dd71922b',NULL,'waiting',NULL,3,NULL,'11d0a8967009cbcdf468',1799577589.5349033,1799577589.538409,1,2,2,0.0,NULL,NULL,NULL,0,'look','look waits for review 6.','[["answer","look"],[],[],[]]',NULL);
INSERT INTO "gw_runs" VALUES(7,'documents','2~redrive-1','3b30e809e4132a66dd71922b',NULL,'done',NULL,2,NULL,'363379742f80b51bdb92',1799577589.5421655,1799577589.5604274,0,0,0,0.0,3,'redrive','work#1[0]/',0,'write',NULL,'[["fit","write"],[],[],[]]','{"n":0}');
INSERT INTO "gw_runs" VALUES(8,'documents','3~redrive-2','3b30e809e4132a66dd71922b',NULL,'done',NULL,2,NULL,'215ddd5567ca2590efd4',1799577589.5429595,1799577589.5603442,0,0,0,0.0,4,'redrive','work#1[0]/',0,'write',NULL,'[["fit","write"],[],[],[]]','{"n":0}');
INSERT INTO "gw_runs" VALUES(9,'documents','3~redrive-3','3b30e809e4132a66dd71922b',NULL,'stopped',NULL,2,NULL,'215ddd5567ca2590efd4',1799577589.5431461,1799577589.5594146,0,0,0,0.0,4,'redrive','work#1[1]/',0,'fit','Unfit.','[["fit"],[],[],[]]',NULL);
CREATE TABLE gw_versions (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, target TEXT, code TEXT NOT NULL, models TEXT NOT NULL,
    shape TEXT NOT NULL, has_effects INTEGER NOT NULL
);
INSERT INTO "gw_versions" VALUES('3b30e809e4132a66dd71922b','documents',NULL,'dcb02e9f47670a9f336f8910','{"default": {"chosen": true, "models": [{"model": "scripted"}]}}','{"nodes": {"answer": "llm", "look": "gate", "split": "node", "work": "each", "gather": "node", "work/fit": "gate", "work/write": "effect"}, "edges": [{"graph": "", "origin": "START", "target": "answer", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "answer", "target": "look", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "split", "label": "accept", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "DEAD_LETTER", "label": "reject", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "split", "target": "work", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "work", "target": "gather", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "gather", "target": "END", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "work/", "origin": "START", "target": "fit", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "work/", "origin": "fit", "target": "write", "label": "accept", "conditional": true, "loop": null, "attempts": null}, {"graph": "work/", "origin": "fit", "target": "DEAD_LETTER", "label": "reject", "conditional": true, "loop": null, "attempts": null}, {"graph": "work/", "origin": "write", "target": "END", "label": "", "conditional": false, "loop": null, "attempts": null}], "gates": {"look": "review"}, "limits": {"work": 10}, "input": "Ticket", "reducers": [], "fields": ["Answer.text: str", "Done.n: int", "Item.n: int", "Missed.index: int", "Missed.node: str", "Missed.reason: str", "Ticket.n: int", "Ticket.text: str (optional)", "Total.done: list", "Total.missed: list (optional)"], "calls": [1, 1, 16]}',1);
CREATE TABLE written (ticket INTEGER, item INTEGER);
INSERT INTO "written" VALUES(1,0);
INSERT INTO "written" VALUES(2,1);
INSERT INTO "written" VALUES(3,2);
INSERT INTO "written" VALUES(2,0);
INSERT INTO "written" VALUES(3,0);
CREATE UNIQUE INDEX gw_runs_id ON gw_runs (id, graph);
CREATE INDEX gw_runs_status ON gw_runs (status, key);
CREATE INDEX gw_runs_tally ON gw_runs (graph, batch, status, replaced, calls, cost);
CREATE INDEX gw_runs_batch ON gw_runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX gw_runs_parent ON gw_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX gw_runs_due ON gw_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX gw_entries_run ON gw_entries (run) WHERE id % 64 = 0;
CREATE INDEX gw_calls_run ON gw_calls (run, id);
CREATE INDEX gw_reviews_run ON gw_reviews (run, status);
CREATE INDEX gw_reviews_status ON gw_reviews (status, id);
CREATE INDEX gw_dead_letters_run ON gw_dead_letters (run, status);
CREATE INDEX gw_dead_letters_status ON gw_dead_letters (status, id);
CREATE VIEW gw_journal AS 
    SELECT e.id, s.run, e.kind, e.place, e.node, e.outcome, e.next, e.note, e.started, e.ended, e.data, s.id AS stretch
    FROM gw_entries s JOIN gw_entries e NOT INDEXED
        ON likelihood(e.id >= s.id, 0.001) AND likelihood(e.id < s.id + 64, 0.001)
    WHERE s.id % 64 = 0;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('gw_reviews',6);
INSERT INTO "sqlite_sequence" VALUES('gw_dead_letters',5);
COMMIT;
