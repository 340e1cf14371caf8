//! Sharing a card whose driver has no figure for its free memory.

use proofmill_driver::{Compiler, Driver, OpenCl};
use proofmill_runtime::{
    Memory, Placement, Queue, QueueOptions, Secrecy,
    lease::{Keeper, Request, SharedLeases},
};

use super::{scratch, until};

const KEPT: usize = 8 << 20;

#[test]
fn what_another_keeper_holds_is_not_available_until_it_is_asked_for() {
    let ((_scratch, folder), driver) =
        (scratch(), OpenCl::new(Compiler::from_env().into()).unwrap());
    let mut request = Request::new("job", [driver.devices().unwrap()[0].uuid.clone()]);
    request.bellperson = None;
    let [(first, _first_keeper), (second, keeper)] = [(); 2].map(|()| {
        let queue = Queue::new(driver.open(0).unwrap(), &QueueOptions::default()).unwrap();
        let memory = Memory::new(vec![queue]).unwrap();
        let keeper = Keeper::start(&folder, &request, &memory).unwrap();
        (memory, keeper)
    });
    let all = second.available().unwrap();
    let slot = first.slot(&Placement::on(0), "kept", KEPT, Secrecy::Public).unwrap();
    slot.write(&vec![7; KEPT]).unwrap();
    until(|| second.available().unwrap() == [all[0] - KEPT]);
    assert_eq!(first.available().unwrap(), all);

    keeper.ask(&SharedLeases::new(folder).join(&request).unwrap(), &all).unwrap();
    assert_eq!((second.available().unwrap(), first.usage()[0].spilled), (all, KEPT));
    let mut bytes = vec![0; KEPT];
    slot.read(&mut bytes).unwrap();
    assert!(bytes.iter().all(|&byte| byte == 7));
}
