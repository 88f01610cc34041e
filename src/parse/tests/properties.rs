use fastrand::Rng;

use super::dumps::collapse;
use super::*;

#[test]
fn any_bytes_give_valid_ndjson_wherever_reads_are_cut() {
    const SCRAPS: &str = "\n¦\n¦\n¦\r\n¦ ¦  ¦\t¦{¦}¦[¦]¦\"¦\\¦:¦,¦|¦=¦é¦\u{a0}¦\0¦\x1b[1m¦\x1b¦> ¦{\"a\":1}¦\"items\":[¦{\"apiVersion\":\"v1\",¦k=v¦5m¦1/1¦7¦Normal¦\
        pod/x¦ERROR¦2026-11-03T08:00:00Z¦ stdout P ¦ stderr F ¦{\"log\":\"a\\n\",\"stream\":\"stdout\",\"time\":\"t\"}¦<11>1 ¦E1103 08:00:00 1 a]¦\
        LAST SEEN  TYPE  REASON  OBJECT  MESSAGE¦NAME READY STATUS RESTARTS AGE¦Type  Reason  Age  From  Message\n¦NAME  SIZE\n¦\
        Warning  Bad  5m (x2 over 9m)  kubelet, n  ¦5m Normal Ok pod/x ¦Name: ¦Traceback (most recent call last):¦panic: ¦```";
    let scraps: Vec<_> = SCRAPS.split('¦').collect();
    let mut rng = Rng::with_seed(7);
    for round in 0..1500 {
        let mut input: Vec<u8> = (0..rng.usize(..40)).flat_map(|_| rng.choice(&scraps).unwrap().bytes()).collect();
        input.insert(rng.usize(..=input.len()), rng.u8(..));
        let format = if round % 5 == 0 { Format::Csv } else { Format::Auto };
        assert!(convert(&input, &Dialect { format, ..dialect() }).iter().all(Json::is_object));
    }
}

#[test]
fn a_generated_table_reads_the_same_aligned_and_collapsed() {
    let layouts = [
        "NAMESPACE,LAST SEEN,TYPE,REASON,OBJECT,MESSAGE",
        "LAST SEEN,TYPE,REASON,OBJECT,SUBOBJECT,SOURCE,MESSAGE,FIRST SEEN,COUNT,NAME",
        "FIRSTSEEN,LASTSEEN,COUNT,NAME,KIND,SUBOBJECT,TYPE,REASON,SOURCE,MESSAGE",
        "Type,Reason,Age,From,Message",
        "NAMESPACE,NAME,READY,STATUS,RESTARTS,AGE,NODE",
    ];
    let mut rng = Rng::with_seed(11);
    for layout in layouts.iter().cycle().take(200) {
        let mut table: Vec<Vec<&str>> = vec![layout.split(',').collect()];
        for _ in 0..rng.usize(1..6) {
            let choices = |name: &str| match name.to_uppercase().as_str() {
                "NAMESPACE" | "NODE" => vec!["shop", "kube-system", "9lives"],
                "TYPE" => vec!["Normal", "Warning"],
                "REASON" | "STATUS" | "KIND" => vec!["Failed", "Pod", "OOMKilled"],
                "OBJECT" => vec!["pod/a-0", "clusterrole/system:view"],
                "NAME" => vec!["a-0.18e3a1f1b4f38000", "n.example.18e3a1f1b4f38001"],
                "SUBOBJECT" => vec!["", "spec.containers{a}"],
                "SOURCE" | "FROM" => vec!["kubelet", "kubelet, n-1", "{kubelet n-1}", "job-controller"],
                "MESSAGE" => {
                    vec!["", "Waited for 30s", "0/3 nodes are available: 3 Warning signs", "Clé « x » | 設定 5m 2"]
                }
                "COUNT" => vec!["1", "318"],
                "READY" => vec!["0/1", "12/12"],
                "RESTARTS" => vec!["0", "4 (31s ago)"],
                _ => vec!["5s", "2m17s", "2y139d", "<invalid>"],
            };
            let row = table[0].iter().map(|name| rng.choice(choices(name)).unwrap()).collect();
            table.push(row);
        }
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap() + 3;
        let line = |row: &Vec<&str>| {
            row.iter().enumerate().map(|(i, cell)| format!("{cell:0$}", width(i))).collect::<String>() + "\n"
        };
        let aligned: String = table.iter().map(line).collect();
        let rows = convert(&aligned, &dialect());
        assert_eq!(rows.iter().filter(|row| row["resource"].is_string()).count(), table.len() - 1, "{aligned}");
        assert_eq!(convert(collapse(&aligned), &dialect()), rows, "{aligned}");
    }
}
